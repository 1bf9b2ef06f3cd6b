import { z } from 'zod';
import type { LoadBalancerRequest } from '../../contract/contract.js';
import type { DryRunSection } from '../../kernel/preview.js';
import { publishable } from '../../util/error-text.js';
import { formatTable } from '../../util/table.js';
import { ingressOf, type StoredService, toEndpointSlice, toService } from './cache/stored.js';
import { emptyListHold, LEAVING_NODES } from './holds.js';
import type { Parts } from './parts.js';
import { readyCondition } from './status/conditions.js';
import { requireFeatures } from './sync/features.js';
import { type Facts, hasWantedFinalizer, needsCleanup, type Tracked } from './tracked.js';

interface ServicePlan {
  /** `ensure` is for a provider that cannot tell what it would change. */
  readonly action:
    'create' | 'change' | 'ensure' | 'none' | 'delete' | 'hold' | (typeof ACTIONS)[keyof typeof ACTIONS];
  readonly reason: string;
  readonly changes: readonly string[];
}

const ACTIONS = { failed: 'error', invalid: 'invalid', elsewhere: 'skip', pending: 'wait' } as const;

function whyCleanUp({ intent }: Facts): string {
  if (intent.isDeleted) return 'the Service is being deleted';
  const { type, loadBalancerClass } = intent.spec;
  return type === 'LoadBalancer'
    ? `its class is now ${loadBalancerClass ?? 'unset'}`
    : `its type is now ${type}`;
}

const CANNOT_PLAN = 'the provider cannot say what it would change';

/** `lines` is the provider's plan, if it can make one. */
function judge(service: StoredService, lines: readonly string[] | undefined): Omit<ServicePlan, 'changes'> {
  const condition = readyCondition(service);
  // A plan may check less than an ensure does, so it cannot clear a Service that an ensure refused.
  if (condition?.reason === 'Invalid' && !lines?.length)
    return { action: 'invalid', reason: publishable(`its condition says: ${condition.message}`) };
  if (ingressOf(service).length === 0)
    return { action: 'create', reason: `it has no address yet${lines ? '' : `; ${CANNOT_PLAN}`}` };
  if (!lines) return { action: 'ensure', reason: CANNOT_PLAN };
  if (lines.length > 0) return { action: 'change', reason: 'the load balancer differs from the Service' };
  return { action: 'none', reason: 'the load balancer matches the Service' };
}

type DryRunParts = Pick<Parts, 'provider' | 'settings' | 'caches' | 'leader' | 'log'>;

async function planService(tracked: Tracked, parts: DryRunParts): Promise<ServicePlan> {
  const { facts } = tracked;
  if (needsCleanup(facts))
    return {
      action: 'delete',
      reason: whyCleanUp(facts),
      changes: facts.wantedFinalizer ? ['then create a load balancer for that class'] : [],
    };
  const { provider, caches, leader, log } = parts;
  const hold = emptyListHold(tracked, caches);
  if (hold) return { action: 'hold', reason: hold.message, changes: [] };
  const { service, wantedFinalizer = '' } = facts;
  const changes = hasWantedFinalizer(facts) ? [] : [`add the finalizer ${wantedFinalizer}`];
  const warn = (reason: string, message: string): void =>
    void changes.push(publishable(`warning ${reason}: ${message}`));
  const ask = async (signal: AbortSignal): Promise<string[] | undefined> => {
    requireFeatures(provider, toService(service));
    const { nodes, slices, keepsLeaving } = caches.backends.select(service);
    if (keepsLeaving && !slices) changes.push(`hold: ${LEAVING_NODES.message}`);
    const request: LoadBalancerRequest = {
      ...leader.context(signal, log.child({ service: tracked.key })),
      service: toService(service),
      events: { normal: () => undefined, warning: warn },
      nodes,
      endpointSlices: slices?.map(toEndpointSlice),
      annotate: async (patch) => void changes.push(publishable(`annotate ${Object.keys(patch).join(', ')}`)),
    };
    if (!provider.planLoadBalancer) return undefined;
    const lines = z.array(z.string()).safeParse(await provider.planLoadBalancer(request)).data;
    if (lines) return lines.map(publishable);
    throw new Error(`provider ${provider.name} returned a bad plan: expected an array of strings`);
  };
  const verdict = await leader.calls('loadBalancers').read('ensure', ask);
  if (verdict.outcome !== 'done')
    return { action: ACTIONS[verdict.outcome], reason: verdict.message, changes };
  return { ...judge(service, verdict.value), changes: [...changes, ...(verdict.value ?? [])] };
}

/** What the controller would do if it started now. */
export async function dryRun(parts: DryRunParts): Promise<DryRunSection> {
  const { caches, settings } = parts;
  const waiting = caches.services.all();
  const services: (ServicePlan & { namespace: string; name: string })[] = [];
  const worker = async (): Promise<void> => {
    for (let tracked = waiting.pop(); tracked; tracked = waiting.pop()) {
      const { namespace, name } = tracked.facts.service.metadata;
      services.push({ namespace, name, ...(await planService(tracked, parts)) });
    }
  };
  await Promise.all(Array.from({ length: settings.concurrency }, worker));
  services.sort(
    (first, second) =>
      first.namespace.localeCompare(second.namespace) || first.name.localeCompare(second.name),
  );
  const snapshot = caches.nodes.snapshot();
  const included = snapshot.all.nodes.map(({ name }) => name);
  const leftOut = [...snapshot.leftOut].map(([name, { reason }]) => ({ name, reason }));
  const rows = services.flatMap(({ namespace, name, action, reason, changes }) => [
    [`${namespace}/${name}`, action, reason],
    ...changes.map((change) => ['', '', `- ${change}`]),
  ]);
  const nodeRows = leftOut.map(({ name, reason }) => [name, reason]);
  const text = [
    rows.length > 0
      ? formatTable([['SERVICE', 'ACTION', 'DETAILS'], ...rows])
      : 'No Service needs this controller.\n',
    `Nodes: ${included.length} in use, ${leftOut.length} left out.\n`,
    ...(leftOut.length > 0 ? [formatTable([['LEFT OUT', 'WHY'], ...nodeRows])] : []),
  ].join('\n');
  const isIncomplete = services.some(({ action }) => action === 'error');
  return { data: { services, nodes: { included, leftOut } }, text, isIncomplete };
}
