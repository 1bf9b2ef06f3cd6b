import type { CloudNode, Route } from '../../contract/cloud.js';
import type { Clock } from '../../util/clock.js';
import { isMachine } from '../instances/answer.js';
import type { Lookups } from '../instances/lookups.js';
import type { NodeCaches } from '../instances/node-caches.js';
import type { TargetStatus } from './observation.js';
import type { RouteNodes } from './route-nodes.js';

/** What a machine is asked about by. One of the two may be empty. */
type Identity = Pick<CloudNode, 'name' | 'providerID'>;

/** A route that is held is asked about more often than this. */
const KEPT_MS = 300_000;

const keyOf = ({ name, providerID }: Identity): string => `${name} ${providerID}`;

/** Stands in for a Node that does not exist. */
function standIn({ name, providerID }: Identity): CloudNode {
  return Object.freeze({
    name: name || providerID,
    uid: '',
    providerID,
    labels: {},
    annotations: {},
    addresses: [],
  });
}

/** Asks the cloud about the machines behind the routes that no Node needs. */
export class Targets {
  private readonly statuses = new Map<string, TargetStatus>();
  private readonly asking = new Map<string, Promise<void>>();
  private next: { readonly identities: Identity[]; readonly answered: Promise<void> } | undefined;

  constructor(
    /** Undefined if the cloud has no instances. */
    private readonly lookups: Lookups | undefined,
    private readonly caches: NodeCaches,
    private readonly nodes: RouteNodes,
    private readonly clock: Clock,
  ) {}

  statusOf(route: Route): TargetStatus | 'unasked' | 'unaskable' {
    const identity = this.identityOf(route);
    return identity ? (this.statuses.get(keyOf(identity)) ?? 'unasked') : 'unaskable';
  }

  /** Resolves when `statusOf` has the answer. Routes that are asked about together share their calls. */
  lookUp(route: Route): Promise<void> {
    const identity = this.identityOf(route) as Identity;
    const asking = this.asking.get(keyOf(identity));
    if (asking) return asking;
    const identities: Identity[] = [];
    this.next ??= { identities, answered: Promise.resolve().then(() => this.askAbout(identities)) };
    this.next.identities.push(identity);
    this.asking.set(keyOf(identity), this.next.answered);
    return this.next.answered;
  }

  prune(): void {
    const now = this.clock.now();
    for (const [key, { answeredAt }] of this.statuses)
      if (now - answeredAt > KEPT_MS) this.statuses.delete(key);
  }

  private identityOf(route: Route): Identity | undefined {
    const { lookups, nodes } = this;
    const known = nodes.departureAt(route)?.node;
    const identity = {
      name: known?.name ?? route.nodeName ?? '',
      providerID: route.providerID || (known?.providerID ?? ''),
    };
    return lookups && (identity.name || identity.providerID) ? identity : undefined;
  }

  /** Some Nodes are asked about in the same way, because a cloud that cannot find machines by name finds none. */
  private async askAbout(identities: readonly Identity[]): Promise<void> {
    const { lookups, caches, clock } = this;
    const { memory } = caches;
    this.next = undefined;
    const ours = caches.nodes
      .all()
      .filter((facts) => facts.node.providerID !== '' && !memory.whyExcluded(facts));
    const sample = memory.sampleOf(ours);
    const controlsByWay = new Map<string, CloudNode[]>();
    const questions = identities.map((identity) => {
      const way = `${identity.name !== ''} ${identity.providerID !== ''}`;
      const controls =
        controlsByWay.get(way) ??
        sample.map(({ node }) =>
          standIn({ name: identity.name && node.name, providerID: identity.providerID && node.providerID }),
        );
      controlsByWay.set(way, controls);
      return { key: keyOf(identity), node: standIn(identity), controls };
    });
    const askedAt = clock.now();
    const answerFor = await (lookups as Lookups).askAll([
      ...questions.map(({ node }) => node),
      ...[...controlsByWay.values()].flat(),
    ]);
    for (const { key, node, controls } of questions) {
      const [answer, last] = [answerFor(node), this.statuses.get(key)];
      const canSee = controls.some((control) => isMachine(answerFor(control)));
      const run =
        last?.answer.state === answer.state && last.canSee === canSee ? last : { since: askedAt, repeats: 0 };
      this.statuses.set(key, {
        answer,
        canSee,
        askedAt,
        answeredAt: clock.now(),
        since: run.since,
        repeats: run.repeats + 1,
      });
      this.asking.delete(key);
    }
  }
}
