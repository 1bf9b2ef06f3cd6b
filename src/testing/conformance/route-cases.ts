import { type RoutesConformanceOptions, RouteTrial } from './route-trial.js';
import { type ConformanceCase, explainFailure, type Rule } from './rule.js';

type RouteRule = Rule<RouteTrial>;

async function expectIndependent(trial: RouteTrial, kept: string, deleted: string): Promise<void> {
  const [node] = trial.nodes;
  await trial.ensure(kept, node);
  await trial.ensure(deleted, node);
  await trial.expectRoute(kept, node);
  await trial.delete(await trial.expectRoute(deleted, node));
  await trial.expectNoRoute(deleted);
  await trial.expectRoute(kept, node);
}

const RULES: readonly RouteRule[] = [
  {
    name: 'list shows the route that ensure made, with its target',
    why: "The first of providerID, nodeName and address that a route has must be the Node's. Otherwise the route is made again at every re-check, or is never deleted.",
    async check(trial) {
      const [[cidr], [node]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, node);
      await trial.expectRoute(cidr, node);
    },
  },
  {
    name: 'ensure twice gives one route',
    why: 'A call whose answer was lost is made again, and a list may not show the first one yet.',
    async check(trial) {
      const [[cidr], [node]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, node);
      await trial.ensure(cidr, node);
      await trial.expectRoute(cidr, node);
    },
  },
  {
    name: 'ensure keeps an existing route that is right',
    why: 'If a Node has no providerID, the controller cannot tell that its route is right, and passes it as existing.',
    async check(trial) {
      const [[cidr], [node]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, node);
      await trial.ensure(cidr, node, await trial.expectRoute(cidr, node));
      await trial.expectRoute(cidr, node);
    },
  },
  {
    name: 'ensure points an existing route at another Node',
    why: 'When a range is reused, the controller deletes nothing. The old next hop must go in this call.',
    async check(trial) {
      const [[cidr], [first, second]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, first);
      await trial.ensure(cidr, second, await trial.expectRoute(cidr, first));
      await trial.expectRoute(cidr, second);
    },
  },
  {
    name: 'ensure moves a route that it was not told of, or throws',
    why: 'A list may lag, so existing can be missing. A call that succeeds marks the Node as routed, so it must not leave the old next hop.',
    async check(trial) {
      const [[cidr], [first, second]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, first);
      await trial.expectRoute(cidr, first);
      const owner = await trial.ensure(cidr, second).then(
        () => second,
        () => first,
      );
      await trial.expectRoute(cidr, owner);
    },
  },
  {
    name: 'ensureDeleted removes the route, and works twice',
    why: 'A list may still show a route that has gone. Treat "not found" as success.',
    async check(trial) {
      const [[cidr], [node]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, node);
      const route = await trial.expectRoute(cidr, node);
      await trial.delete(route);
      await trial.expectNoRoute(cidr);
      await trial.delete(route);
    },
  },
  {
    name: 'two routes to one Node stay apart',
    why: 'A Node that registers again gets a new range while its old route exists. Do not name a route after its Node alone.',
    check: (trial) => expectIndependent(trial, ...trial.cidrs),
  },
  {
    name: 'concurrent calls each make their route',
    why: 'Calls for different ranges run at once. If the cloud takes one change of its table at a time, set concurrency to 1.',
    async check(trial) {
      const { cidrs, nodes } = trial;
      const first = trial.ensure(cidrs[0], nodes[0]);
      if (trial.routes.concurrency === 1) await first;
      await Promise.all([first, trial.ensure(cidrs[1], nodes[1])]);
      await trial.expectRoute(cidrs[0], nodes[0]);
      await trial.expectRoute(cidrs[1], nodes[1]);
    },
  },
  {
    name: 'a new process lists and deletes the routes of the last',
    why: 'After a restart, the list is all that the controller knows. Read it from the cloud, not from memory.',
    async check(trial) {
      const [[cidr], [node]] = [trial.cidrs, trial.nodes];
      await trial.ensure(cidr, node);
      await trial.restart();
      await trial.delete(await trial.expectRoute(cidr, node));
      await trial.expectNoRoute(cidr);
    },
  },
];

const DUAL_STACK_RULE: RouteRule = {
  name: 'a dual-stack Node gets a route in each family',
  why: 'ensure is called once for each pod range, and the Node counts as routed only when both are listed.',
  check: (trial) => expectIndependent(trial, trial.cidrs[0], trial.ipv6Cidr),
};

async function run(rule: RouteRule, options: RoutesConformanceOptions): Promise<void> {
  const trial = new RouteTrial(options, await options.createRoutes());
  await trial.refuseTakenRanges();
  try {
    await explainFailure(rule, trial);
  } finally {
    await trial.cleanUp().catch(() => undefined);
  }
}

/** What every cloud's routes owe the controller, for any test runner. Run them one at a time. */
export function routesConformanceCases(options: RoutesConformanceOptions): ConformanceCase[] {
  const rules = options.ipv6Cidr === undefined ? RULES : [...RULES, DUAL_STACK_RULE];
  return rules.map((rule) => ({ name: rule.name, run: () => run(rule, options) }));
}
