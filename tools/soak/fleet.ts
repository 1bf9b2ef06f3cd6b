import type { Random } from '../../test/support/random.js';
import type { Cluster } from '../../test/upstream/cluster.js';
import { addressList, EXCLUDE_LABEL, NODES } from '../../test/upstream/objects.js';
import { UNINITIALIZED } from '../bench/big-node.js';
import type { Owner } from './churn.js';
import { Outsiders } from './outsiders.js';

export const CLUSTER_CIDR = '100.64.0.0/15';
const KUBELET_LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
/** A machine that still runs keeps its route this long after its Node is deleted. */
const RETURN_MS = 30_000;

/** A machine that exists, and what its Node should look like. */
export interface Member {
  readonly name: string;
  readonly cidr: string;
  address: string;
  state: 'running' | 'stopped';
  isReady: boolean;
  isExcluded: boolean;
  /** It is invisible to look-ups until then. Infinity if only its kubelet's Lease shows that it lives. */
  visibleAt: number;
}

/** A Node's name begins with the cloud that has its machine. To the other cloud it is unmanaged. */
export const ownerOf = (name: string) => name.split('-')[0] as Owner;
export const providerIDOf = (name: string) => `recording://${name}`;

const rangesFrom = (first: number) =>
  Array.from({ length: 128 }, (_, index) => `100.64.${first + index}.0/24`);

/** Changes machines and their Nodes at random. */
export class Fleet {
  readonly members = new Map<string, Member>();
  readonly outsiders = new Outsiders();
  /** Their machines are terminated, and a manager must delete their Nodes. */
  readonly #ending = new Set<Member>();
  /**
   * The last range that came free is the next to be used, while its old route may still be there. Each cloud has
   * its own, because a manager leaves alone any route to the range of an unmanaged Node.
   */
  readonly #freeRanges = { pair: rangesFrom(0), veteran: rangesFrom(128) };
  readonly counts = { joined: 0, terminated: 0, leftRunning: 0 };
  #addresses = 0;

  constructor(
    readonly cluster: Cluster,
    readonly random: Random,
  ) {}

  /** Nodes, those that wait to be deleted included. */
  get size(): number {
    return this.members.size + this.#ending.size;
  }

  async add(owner: Owner): Promise<Member> {
    const name = `${owner}-${this.counts.joined++}`;
    const cidr = this.#freeRanges[owner].pop()!;
    const visibleAt = performance.now() + (this.random.chance(0.3) ? 2000 : 0);
    const address = this.#newAddress();
    this.members.set(name, {
      name,
      cidr,
      address,
      state: 'running',
      isReady: true,
      isExcluded: false,
      visibleAt,
    });
    await this.register(name, cidr);
    return this.members.get(name)!;
  }

  async register(name: string, cidr: string): Promise<void> {
    await this.cluster.create(NODES, {
      metadata: { name },
      spec: { podCIDR: cidr, taints: [{ key: UNINITIALIZED, value: 'true', effect: 'NoSchedule' }] },
      status: { conditions: [{ type: 'Ready', status: 'True' }] },
    });
  }

  /** From now on its Node is not Ready and the cloud cannot find it, but its kubelet reports. */
  async hide(member: Member): Promise<void> {
    await this.cluster.create(KUBELET_LEASES, { metadata: { name: member.name } });
    member.visibleAt = Infinity;
    await this.renewLeases();
    await this.#setReady(member, false, 'running');
  }

  async renewLeases(): Promise<void> {
    const spec = { renewTime: new Date().toISOString().replace('Z', '000Z'), leaseDurationSeconds: 40 };
    for (const { name, visibleAt } of this.members.values())
      if (visibleAt === Infinity) await this.cluster.patch(`${KUBELET_LEASES}/${name}`, { spec });
  }

  /** Deletes a Node of this owner, and leaves its machine running. */
  async deleteNodeOnly(owner: Owner): Promise<void> {
    const member = this.#changeable().find(({ name }) => ownerOf(name) === owner);
    if (!member) return;
    this.members.delete(member.name);
    const ended = this.outsiders.replace('deleted', {
      ...member,
      keepsRouteUntil: performance.now() + RETURN_MS,
    });
    if (ended) this.#freeRanges[ownerOf(ended.name)].push(ended.cidr);
    await this.cluster.delete(`${NODES}/${member.name}`);
    this.counts.leftRunning++;
  }

  async change(): Promise<void> {
    await this.#forgetDeleted();
    const member = this.random.pick(this.#changeable());
    if (!member) return;
    const node = await this.cluster.find(`${NODES}/${member.name}`);
    if (!node) throw new Error(`a live Node was deleted: ${member.name}`);
    // Without a providerID, a manager rightly waits for minutes before it believes that a machine has gone.
    const known = node.spec.providerID ? 1 : 0;
    await this.random.weighted<() => unknown>([
      [1, () => this.#remove(member)],
      [known, () => this.#terminate(member)],
      [known, () => this.#setReady(member, false, 'stopped')],
      [2, () => this.#setReady(member, !member.isReady, 'running')],
      [2, () => this.#toggleExclusion(member)],
      [2, () => (member.address = this.#newAddress())],
    ])();
  }

  machineOf(name: string) {
    const outsider = this.outsiders.all.find((machine) => machine.name === name);
    const member = this.members.get(name) ?? (outsider && { ...outsider, state: 'running', visibleAt: 0 });
    if (!member) return { state: 'terminated' };
    if (performance.now() < member.visibleAt) return { state: 'gone' };
    return { state: member.state, providerID: providerIDOf(name), addresses: addressList(member.address) };
  }

  #changeable(): Member[] {
    return [...this.members.values()].filter(({ visibleAt }) => visibleAt !== Infinity);
  }

  #newAddress(): string {
    const serial = ++this.#addresses;
    return `10.${(serial >> 16) & 255}.${(serial >> 8) & 255}.${serial & 255}`;
  }

  async #forgetDeleted(): Promise<void> {
    for (const member of this.#ending) {
      if (await this.cluster.find(`${NODES}/${member.name}`)) continue;
      this.#ending.delete(member);
      this.#freeRanges[ownerOf(member.name)].push(member.cidr);
    }
  }

  async #remove({ name, cidr }: Member): Promise<void> {
    this.members.delete(name);
    await this.cluster.delete(`${NODES}/${name}`);
    this.#freeRanges[ownerOf(name)].push(cidr);
  }

  async #terminate(member: Member): Promise<void> {
    await this.#setReady(member, false, member.state);
    this.members.delete(member.name);
    this.#ending.add(member);
    this.counts.terminated++;
  }

  #setReady(member: Member, isReady: boolean, state: Member['state']): Promise<unknown> {
    Object.assign(member, { isReady, state });
    const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }];
    return this.cluster.patch(
      `${NODES}/${member.name}/status`,
      { status: { conditions } },
      'strategic-merge-patch',
    );
  }

  #toggleExclusion(member: Member): Promise<unknown> {
    member.isExcluded = !member.isExcluded;
    const labels = { [EXCLUDE_LABEL]: member.isExcluded ? '' : null };
    return this.cluster.patch(`${NODES}/${member.name}`, { metadata: { labels } });
  }
}
