import type { LeaderContext } from '../../kernel/leader-context.js';
import type { CloudNode, Route, Routes } from '../../contract/cloud.js';
import type { Logger } from '../../contract/contract.js';
import type { Verdict } from '../../util/verdict.js';
import { sortRoutes } from './route-table.js';
import { describeRoute } from './target.js';

type Failure = Exclude<Verdict, { outcome: 'done' }>;

/** The calls to a cloud's routes. None of them rejects. */
export class CloudRoutes {
  private oddCount = 0;

  constructor(
    private readonly routes: Routes,
    private readonly leader: LeaderContext,
    private readonly log: Logger,
  ) {}

  /** By canonical destination. */
  async list(): Promise<Map<string, Route[]> | Failure> {
    let sorted: ReturnType<typeof sortRoutes> = { byCidr: new Map(), odd: [] };
    const verdict = await this.leader.calls('routes').read('listRoutes', async (signal) => {
      sorted = sortRoutes(await this.routes.list(this.leader.context(signal)));
    });
    if (verdict.outcome !== 'done') return verdict;
    const { byCidr, odd } = sorted;
    if (odd.length > this.oddCount)
      this.log.warn({ count: odd.length, first: odd[0] }, 'Ignoring listed routes that are malformed');
    this.oddCount = odd.length;
    return byCidr;
  }

  /** Points each of the `wrong` routes at the Node, or makes one. */
  ensure(cidr: string, node: CloudNode, wrong: readonly Route[], onDeadline: () => void): Promise<Verdict> {
    const log = this.log.child({ cidr, node: node.name });
    return inTurn(wrong.length > 0 ? wrong : [undefined], async (existing) => {
      const verdict = await this.leader.calls('routes').run(
        'ensureRoute',
        (signal) =>
          this.routes.ensure({
            ...this.leader.context(signal, log),
            cidr,
            node,
            ...(existing && { existing }),
          }),
        { log, onDeadline },
      );
      if (verdict.outcome === 'done')
        log.info({ was: existing && describeRoute(existing) }, 'Routed a pod range to its Node');
      return verdict;
    });
  }

  delete(cidr: string, routes: readonly Route[], onDeadline: () => void): Promise<Verdict> {
    const log = this.log.child({ cidr });
    return inTurn(routes, async (route) => {
      const verdict = await this.leader
        .calls('routes')
        .run(
          'deleteRoute',
          (signal) => this.routes.ensureDeleted({ ...this.leader.context(signal, log), route }),
          {
            log,
            onDeadline,
          },
        );
      if (verdict.outcome === 'done')
        log.info({ was: describeRoute(route) }, 'Deleted a route to a range that no Node has');
      return verdict;
    });
  }
}

/** Goes on after a failure, so that one bad route does not hold up the others. Gives the last failure. */
async function inTurn<Item>(
  items: readonly Item[],
  call: (item: Item) => Promise<Verdict>,
): Promise<Verdict> {
  let result: Verdict = { outcome: 'done' };
  for (const item of items) {
    const verdict = await call(item);
    if (verdict.outcome !== 'done') result = verdict;
  }
  return result;
}
