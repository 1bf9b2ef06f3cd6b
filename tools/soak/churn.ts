import type { Cluster } from '../../test/upstream/cluster.js';
import { portList, service, SERVICES } from '../../test/upstream/objects.js';
import type { Random } from '../../test/support/random.js';
import { Fleet } from './fleet.js';

export const VETERAN_CLASS = 'example.com/veteran';
const MOST_SERVICES = 60;
/** Under 50, so that each call lists its nodes. */
const MOST_NODES = 30;
const REUSED_NAMES = 10;

/** The pair serves Services without a class, and the veteran those of its class. */
export type Owner = 'pair' | 'veteran';

export interface Wanted {
  readonly name: string;
  readonly uid: string;
  /** Undefined while it is not of type LoadBalancer. */
  owner: Owner | undefined;
  /** Grows with each edit, so a call shows which version of the Service it was made for. */
  port: number;
  /** The port at which it got its owner. */
  ownedSincePort: number;
}

const specOf = ({ owner, port }: Pick<Wanted, 'owner' | 'port'>) => ({
  type: owner ? 'LoadBalancer' : 'ClusterIP',
  loadBalancerClass: owner === 'veteran' ? VETERAN_CLASS : null,
  ports: portList(port),
});

/** Changes the cluster at random, and knows what it should then hold. It forgets a wish before it sends the change. */
export class Churn {
  readonly services = new Map<string, Wanted>();
  readonly fleet: Fleet;
  /** The UID of the Service that the last restore lost. Its balancer must stay. */
  lostService: string | undefined;
  steps = 0;

  constructor(
    readonly cluster: Cluster,
    readonly random: Random,
  ) {
    this.fleet = new Fleet(cluster, random);
  }

  async step(): Promise<void> {
    this.steps++;
    const [services, nodes] = [Math.min(this.services.size, 1), Math.min(this.fleet.members.size, 1)];
    await this.random.weighted<() => Promise<unknown>>([
      [this.services.size < MOST_SERVICES ? 24 : 0, () => this.#createService()],
      [services * 12, () => this.remove(this.#anyService())],
      [services * 16, () => this.#editPort(this.#anyService())],
      [services * 8, () => this.#changeType(this.#anyService())],
      [services * 2, () => this.#clearStatus(this.#anyService())],
      [this.fleet.size < MOST_NODES ? 2 : 0, () => this.fleet.add(this.#anyOwner())],
      [nodes * 6, () => this.fleet.change()],
    ])();
  }

  remove({ name, uid }: Wanted): Promise<unknown> {
    this.services.delete(uid);
    return this.cluster.delete(`${SERVICES}/${name}`);
  }

  /** Gives the UID of a Service that is in no wish. */
  async createUnwished(owner: Owner): Promise<string> {
    const created = await this.cluster.create(
      SERVICES,
      service(`lost-${this.steps}`, specOf({ owner, port: 1 })),
    );
    return created.metadata.uid;
  }

  #anyService = () => this.random.pick([...this.services.values()]);
  #anyOwner = () => this.random.pick<Owner>(['pair', 'veteran']);

  async #createService(): Promise<void> {
    // Names that never come back show a leak by name; those that do, a mix-up of namesakes.
    const name = this.random.chance(0.3) ? `reused-${this.steps % REUSED_NAMES}` : `web-${this.steps}`;
    const wish = { name, owner: this.#anyOwner(), port: 1, ownedSincePort: 1 };
    try {
      const { uid } = (await this.cluster.create(SERVICES, service(name, specOf(wish)))).metadata;
      this.services.set(uid, { ...wish, uid });
    } catch (error) {
      if ((error as { status?: number }).status !== 409) throw error;
    }
  }

  #editPort(wanted: Wanted): Promise<unknown> {
    wanted.port++;
    return this.cluster.patch(`${SERVICES}/${wanted.name}`, { spec: specOf(wanted) });
  }

  async #changeType(wanted: Wanted): Promise<void> {
    wanted.owner = wanted.owner ? undefined : this.#anyOwner();
    wanted.ownedSincePort = wanted.port + 1;
    await this.#editPort(wanted);
    // Straight back, perhaps to the other owner, while the old balancer is still being deleted.
    if (!wanted.owner && this.random.chance(0.5)) await this.#changeType(wanted);
  }

  #clearStatus({ name }: Wanted): Promise<unknown> {
    return this.cluster.patch(`${SERVICES}/${name}/status`, { status: { loadBalancer: { ingress: null } } });
  }
}
