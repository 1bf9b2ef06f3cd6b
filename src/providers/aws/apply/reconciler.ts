import {
  InvalidServiceError,
  type LoadBalancerRequest,
  type ProviderContext,
  type ServiceRequest,
} from '../../../index.js';
import type { Account } from '../account.js';
import { hasCode } from '../api/aws-error.js';
import type { Config } from '../config/config.js';
import { ensureElb, previewElb, updateElb } from '../classic/reconcile.js';
import { makePlan, type Plan } from '../plan/plan.js';
import type { AwsStep } from '../plan/step.js';
import { type Port, portsOf, type Targets } from '../plan/targets.js';
import { type Backends, type Selection, whereTargetsAre } from '../read/backends.js';
import { type PlanInput, readPlanInput } from '../read/plan-input.js';
import { ForeignBalancerError, namesIn } from '../read/resources.js';
import { PREFIX } from '../spec/annotations.js';
import { followUp, type LivePort, readPortTargets, setTargets, updateNlb } from './backend-update.js';
import { DelayedResyncs } from './delayed-resyncs.js';
import { deleteAll } from './deletion.js';
import { type Choice, chooseKind, refuseToReplaceAddress } from './kind.js';
import { NodeRules, type RuleGoal } from './node-rules.js';
import { RecentCreations } from './recent-creations.js';
import { Run } from './run.js';
import type { Shared } from './shared.js';

/** What an update needs to know of the last ensure, so that it can skip all but the targets. */
interface Settled {
  readonly ports: readonly LivePort[];
  readonly selection: Selection;
  readonly layout: string;
  readonly unclearGroups: string | undefined;
}

/** While this stays the same, so do the node rules, and no target is in a subnet that is new to us. */
function layoutOf(backends: Backends, ports: readonly { port: Port; targets: Targets }[]): string {
  const { instances, mayBeElsewhere } = whereTargetsAre(backends);
  const groups = new Set(instances.map(({ groupIds }) => groupIds.join()));
  const outside = ports.flatMap(({ targets }) => targets.wanted).filter((target) => target.AvailabilityZone);
  return JSON.stringify([
    [...groups].sort(),
    mayBeElsewhere,
    ports.map(({ port, targets }) => portsOf(port.group, targets.wanted)),
    [...new Set(outside.map(({ Id }) => Id))].sort(),
  ]);
}

function settledAfter({ backends }: PlanInput, plan: Plan, unclearGroups: string | undefined): Settled {
  const { kind, labels, clusterId, isShared, zones, vpcSubnets } = backends;
  const ports = plan.ports.map(({ listener, group, targets }) => ({
    port: { ...listener, arn: group.id ?? '' },
    targets,
  }));
  return {
    ports: ports.map(({ port }) => port),
    selection: { kind, labels, clusterId, isShared, zones, vpcSubnets },
    layout: layoutOf(backends, ports),
    unclearGroups,
  };
}

function ruleGoal(
  { request, vpcId, clusterId, backends }: PlanInput,
  plan: Plan,
  hasFailed: boolean,
): RuleGoal {
  return {
    service: request.service,
    vpcId,
    clusterId,
    needs: () => plan.needs(hasFailed),
    ...whereTargetsAre(backends),
  };
}

const BACKEND_REASONS = ['NodesSkipped', 'NodeGroupUnclear', 'TargetRefused', 'TargetsInOtherZone'];

function notingBackendWarnings(request: LoadBalancerRequest, said: Set<string>): LoadBalancerRequest {
  const { events } = request;
  const warning = (reason: string, message: string): void => {
    if (BACKEND_REASONS.includes(reason)) said.add(message);
    events.warning(reason, message);
  };
  return { ...request, events: { normal: (reason, message) => events.normal(reason, message), warning } };
}

/** Reads, plans and applies, for one Service at a time. */
export class Reconciler {
  private readonly shared: Shared;
  private context: ProviderContext | undefined;
  private readonly settled = new Map<string, Settled>();
  /** By Service UID, if the last ensure succeeded: its Warnings about nodes and pods. */
  private readonly saidOfBackends = new Map<string, ReadonlySet<string>>();

  constructor(config: Config, account: Account) {
    this.shared = {
      ...{ config, account },
      nodeRules: new NodeRules(config),
      delayedResyncs: new DelayedResyncs(),
      recentCreations: new RecentCreations(),
    };
  }

  initialize(context: ProviderContext): void {
    this.context = this.shared.nodeRules.context = this.shared.delayedResyncs.context = context;
  }

  close(): void {
    this.shared.delayedResyncs.close();
  }

  /** Gives the load balancer's host name. */
  async ensure(asked: LoadBalancerRequest): Promise<string | undefined> {
    const { uid } = asked.service.metadata;
    const said = new Set<string>();
    const request = notingBackendWarnings(asked, said);
    this.settled.delete(uid);
    this.saidOfBackends.delete(uid);
    const { isClassic, elb } = await this.choose(request).finally(() =>
      this.shared.account.noteWhatWasLearnt(request),
    );
    const hostname = await (isClassic ? ensureElb(this.shared, request, elb) : this.ensureNlb(request));
    this.saidOfBackends.set(uid, said);
    return hostname;
  }

  /** An ensure's Warnings stay in the condition until the next ensure, so one is asked for when they are outdated. */
  async update(request: LoadBalancerRequest): Promise<void> {
    const { uid } = request.service.metadata;
    const said = new Set<string>();
    await this.setBackends(notingBackendWarnings(request, said));
    const isOutdated = [...(this.saidOfBackends.get(uid) ?? [])].some((message) => !said.has(message));
    if (isOutdated) this.context?.resync(request.service);
  }

  private async choose(request: LoadBalancerRequest): Promise<Choice> {
    const { account } = this.shared;
    const aws = account.api(request);
    await account.checkRole(request);
    await account.identify(aws, request.nodes);
    const choice = await chooseKind(aws, request.service);
    if (choice.duplicate) request.events.warning('SecondLoadBalancer', choice.duplicate);
    if (choice.isClassic && !choice.elb) refuseToReplaceAddress(request.service);
    return choice;
  }

  private async readNlb(request: LoadBalancerRequest): Promise<PlanInput> {
    const input = await readPlanInput(request, this.shared.config, this.shared.account);
    if (!input.resources.balancer) refuseToReplaceAddress(request.service);
    return input;
  }

  private async ensureNlb(request: LoadBalancerRequest): Promise<string | undefined> {
    const { account, nodeRules, recentCreations, delayedResyncs } = this.shared;
    const { service, events } = request;
    const { uid } = service.metadata;
    this.settled.delete(uid);
    const input = await this.readNlb(request);
    recentCreations.see(uid, [...namesIn(input.resources), input.ownGroup?.GroupName]);
    const refusals: string[] = [];
    const plan = makePlan(
      input,
      (name, create) => recentCreations.create(uid, name, create),
      (message) => refusals.push(message),
    );
    // Without the type, the Go controller would make a Classic ELB after a roll-back, and leak the NLB.
    if (!input.given.type) await request.annotate({ [`${PREFIX}type`]: 'nlb' });

    const run = new Run(account.api(request), request);
    await run.steps(plan.prepare);
    if (plan.connect.length > 0) await nodeRules.apply(run, ruleGoal(input, plan, false), false);
    await run.steps(plan.connect);
    const { warning, isAnyOpen } = await nodeRules.apply(
      run,
      ruleGoal(input, plan, run.errors.length > 0),
      true,
    );
    await run.steps(plan.retire);
    if (warning) events.warning('NodeGroupUnclear', warning);
    followUp(this.shared, input.backends, refusals);
    delayedResyncs.afterDrain(service, plan.drainsInMs);

    // Only a call that succeeds gives a Service its address. The next one then reports the full quota.
    const isOnlyFull = run.errors.every(
      (error) =>
        hasCode(error, 'TooManyTargets') ||
        (isAnyOpen && hasCode(error, 'RulesPerSecurityGroupLimitExceeded')),
    );
    if (run.errors.length > 0 && isOnlyFull && !service.status?.loadBalancer?.ingress?.length) {
      for (const { message } of run.errors.slice(0, 5)) events.warning('QuotaReached', message);
      delayedResyncs.note(service, 'quota');
      return plan.balancer.hostname;
    }
    run.finish();
    this.settled.set(uid, settledAfter(input, plan, warning));
    return plan.balancer.hostname;
  }

  private async followNodes(request: LoadBalancerRequest): Promise<void> {
    const { account } = this.shared;
    // With nothing to learn the account from, there is no target to add either.
    if (request.nodes.length === 0 && !(account.region && account.vpcId && account.clusterId)) return;
    const { elb } = await chooseKind(account.api(request), request.service);
    try {
      await (elb ? updateElb(this.shared, request, elb) : updateNlb(this.shared, request));
    } catch (error) {
      if (!(error instanceof ForeignBalancerError)) throw error;
    }
  }

  private async setBackends(request: LoadBalancerRequest): Promise<void> {
    const settled = this.settled.get(request.service.metadata.uid);
    if (!settled) return this.followNodes(request);
    const run = new Run(this.shared.account.api(request), request);
    const { backends, ports } = await readPortTargets(this.shared, run, request, settled);
    if (layoutOf(backends, ports) === settled.layout) {
      await setTargets(this.shared, run, backends, ports);
      if (settled.unclearGroups) request.events.warning('NodeGroupUnclear', settled.unclearGroups);
      return run.finish();
    }
    try {
      await this.ensureNlb(request);
    } catch (error) {
      if (!(error instanceof InvalidServiceError)) throw error;
      // Something changed in AWS, such as a subnet's name. An ensure of its own puts that in the condition.
      this.context?.resync(request.service);
      await updateNlb(this.shared, request);
    }
  }

  async preview(request: LoadBalancerRequest): Promise<string[]> {
    const { isClassic, elb } = await this.choose(request);
    const steps = await (isClassic ? previewElb(this.shared, request, elb) : this.previewNlb(request));
    return steps.map(({ says }) => says);
  }

  private async previewNlb(request: LoadBalancerRequest): Promise<AwsStep[]> {
    const { account, nodeRules } = this.shared;
    const input = await this.readNlb(request);
    const plan = makePlan(
      input,
      (_, create) => create(),
      () => undefined,
    );
    const { steps, warning } = await nodeRules.preview(account.api(request), ruleGoal(input, plan, false));
    if (warning) request.events.warning('NodeGroupUnclear', warning);
    return [...plan.prepare, ...plan.connect, ...steps, ...plan.retire];
  }

  delete(request: ServiceRequest): Promise<void> {
    const { service } = request;
    this.settled.delete(service.metadata.uid);
    this.saidOfBackends.delete(service.metadata.uid);
    this.shared.delayedResyncs.note(service, '');
    this.shared.delayedResyncs.afterDrain(service, undefined);
    return deleteAll(this.shared, request, this.context?.nodes() ?? []);
  }
}
