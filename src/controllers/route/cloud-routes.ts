import type { Route, Routes } from '../../contract/cloud.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import type { Failure, Verdict } from '../../util/verdict.js';
import type { RouteCall } from './plan.js';
import { sortRoutes } from './route-table.js';
import { describeRoute } from './target.js';

/** The calls to a cloud's routes. None of them rejects. */
export class CloudRoutes {
  private oddCount = 0;

  constructor(
    readonly routes: Routes,
    private readonly leader: LeaderContext,
  ) {}

  /** By canonical destination. */
  async list(): Promise<Map<string, Route[]> | Failure> {
    const verdict = await this.leader
      .calls('routes')
      .read('list_routes', async (signal) => sortRoutes(await this.routes.list(this.leader.context(signal))));
    if (verdict.outcome !== 'done') return verdict;
    const { byCidr, odd } = verdict.value;
    if (odd.length > this.oddCount)
      this.leader.log.warn({ count: odd.length, first: odd[0] }, 'Ignoring listed routes that are malformed');
    this.oddCount = odd.length;
    return byCidr;
  }

  /** Goes on after a failure, so that one bad route does not hold up the others. Gives the last failure. */
  async carryOut(cidr: string, { node, routes }: RouteCall, onDeadline: () => void): Promise<Verdict> {
    const { leader } = this;
    const log = leader.log.child({ cidr, node: node?.name });
    let result: Verdict = { outcome: 'done' };
    for (const route of routes.length > 0 ? routes : [undefined]) {
      const call = (signal: AbortSignal): Promise<void> =>
        node
          ? this.routes.ensure({
              ...leader.context(signal, log),
              cidr,
              node,
              ...(route && { existing: route }),
            })
          : this.routes.ensureDeleted({ ...leader.context(signal, log), route: route as Route });
      const verdict = await leader
        .calls('routes')
        .run(node ? 'create_route' : 'delete_route', call, { log, onDeadline });
      const message = node ? 'Routed a pod range to its Node' : 'Deleted a route to a range that no Node has';
      if (verdict.outcome === 'done') log.info({ was: route && describeRoute(route) }, message);
      else result = verdict;
    }
    return result;
  }
}
