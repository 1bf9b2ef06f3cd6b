import type { SecurityGroup } from '@aws-sdk/client-ec2';
import {
  defaultLoadBalancerName,
  type ProviderContext,
  type Service,
  sourceRanges,
  unlessAborted,
} from '../../../index.js';
import { isImplementedElsewhere, peek } from '../spec/annotations.js';
import type { AwsApi } from '../api/aws-api.js';
import type { Config } from '../config/config.js';
import type { Instance } from '../api/instance-cache.js';
import { allOf } from '../plan/flows.js';
import { nodeGroupsOf } from '../plan/node-groups.js';
import { type GroupPlan, type WantedRules, NO_RULES, planGroup } from '../plan/node-rule-plan.js';
import { isRange, keyOf, listSecurityGroups, type Rule } from '../plan/rules.js';
import { ACCESS, inPart, NODE_RULES, type AwsStep } from '../plan/step.js';
import { hasElbAddress } from '../classic/elb.js';
import type { Run } from './run.js';

export interface RuleGoal {
  readonly service: Service;
  readonly vpcId: string | undefined;
  readonly clusterId: string | undefined;
  /** Given all the security groups of the VPC. */
  needs(groups: readonly SecurityGroup[]): WantedRules;
  readonly instances: readonly Instance[];
  readonly mayBeElsewhere: boolean;
}

export interface RuleOutcome {
  /** About instances that have no clear group. The others are served all the same. */
  readonly warning?: string;
  /** Some group with nodes in it has all its rules. */
  readonly isAnyOpen: boolean;
}

interface Edits {
  /** By the ID of the group. */
  readonly plans: ReadonlyMap<string, GroupPlan>;
  readonly inUse: readonly string[];
  readonly warning?: string;
  readonly heirs: ReadonlySet<Service>;
  readonly needed: ReadonlySet<string>;
  readonly lingering: readonly number[];
}

const nodePortsOf = ({ spec }: Service): number[] =>
  (spec.ports ?? []).flatMap(({ nodePort }) => nodePort ?? []);
const groupPart = (id: string): string => `rules of ${id}`;

const FIRST_NODE_PORT = 30_000;
/** Where an NLB's own subnets usually are. */
const PRIVATE_RANGE = /^(10|100|172|192\.168)\./;

function admits(service: Service, cidr: string): boolean {
  try {
    return sourceRanges(service).includes(cidr);
  } catch {
    return false;
  }
}

/**
 * The rules in the nodes' security groups, which all load balancers share. One Service at a time reads, plans and
 * edits them, or one could revoke a rule that another has just found in place.
 */
export class NodeRules {
  context: Pick<ProviderContext, 'services' | 'resync'> | undefined;
  /** By Service UID: `group key` for each rule that it was last known to need. */
  private readonly needed = new Map<string, ReadonlySet<string>>();
  /** By Service UID: the ports that it keeps open only for a target group that drains. */
  private readonly lingering = new Map<string, readonly number[]>();
  private turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly config: Config) {}

  inTurn<Result>(run: Run, work: () => Promise<Result>): Promise<Result> {
    const result = this.turn.then(work);
    this.turn = result.catch(() => undefined);
    return unlessAborted(result, run.aws.signal);
  }

  apply(run: Run, goal: RuleGoal, closes: boolean): Promise<RuleOutcome> {
    return this.inTurn(run, async () => {
      const { plans, inUse, warning, heirs, needed, lingering } = await this.plan(run.aws, goal);
      const { uid } = goal.service.metadata;
      // Until the old rules are closed, traffic may still depend on them.
      this.needed.set(uid, closes ? needed : new Set([...(this.needed.get(uid) ?? []), ...needed]));
      this.lingering.set(uid, lingering);
      for (const [id, { open }] of plans) await run.steps(inPart(groupPart(id), open));
      const opened = inUse.filter((id) => !run.hasStopped(groupPart(id)));
      if (opened.length < inUse.length) run.stop(NODE_RULES);
      if (closes) {
        // Close a group that the nodes have left only once the new group has its rules. Until then it holds
        // the only copy.
        for (const [id, { close }] of plans)
          await run.steps(inPart(groupPart(id), close, inUse.includes(id) ? [ACCESS] : [ACCESS, NODE_RULES]));
        for (const other of [...heirs, ...this.lingerersOn(goal.service)]) this.context?.resync(other);
      }
      return { warning, isAnyOpen: opened.length > 0 };
    });
  }

  async preview(aws: AwsApi, goal: RuleGoal): Promise<{ steps: AwsStep[]; warning: string | undefined }> {
    const { plans, warning } = await this.plan(aws, goal);
    return { steps: [...plans.values()].flatMap(({ open, close }) => [...open, ...close]), warning };
  }

  forget({ metadata }: Service): void {
    this.needed.delete(metadata.uid);
    this.lingering.delete(metadata.uid);
  }

  /** A node port that another Service has taken must not stay open to the old one's clients. */
  private withoutTakenPorts(
    service: Service,
    needs: WantedRules,
  ): { needs: WantedRules; lingering: number[] } {
    const isOld = ({ from }: Rule): boolean => !needs.required.some((rule) => rule.from === from);
    if (!needs.tolerated.some(isOld)) return { needs, lingering: [] };
    const taken = new Set(this.rivalsOf(service).flatMap(nodePortsOf));
    const tolerated = needs.tolerated.filter((rule) => !isOld(rule) || !taken.has(rule.from));
    return { needs: { ...needs, tolerated }, lingering: tolerated.filter(isOld).map(({ from }) => from) };
  }

  private lingerersOn(service: Service): Service[] {
    const ports = nodePortsOf(service);
    const uids = [...this.lingering].flatMap(([uid, old]) =>
      old.some((port) => ports.includes(port)) ? uid : [],
    );
    return uids.length > 0
      ? this.rivalsOf(service).filter(({ metadata }) => uids.includes(metadata.uid))
      : [];
  }

  private async plan(aws: AwsApi, goal: RuleGoal): Promise<Edits> {
    const { service, vpcId, clusterId, instances } = goal;
    if (this.config.DisableSecurityGroupIngress)
      return { plans: new Map(), inUse: [], heirs: new Set(), needed: new Set(), lingering: [] };
    const all = await listSecurityGroups(aws, { 'vpc-id': vpcId });
    const { needs, lingering } = this.withoutTakenPorts(service, goal.needs(all));
    const { inUse, unclear } = nodeGroupsOf(all, instances, clusterId);
    const name = defaultLoadBalancerName(service);
    const heirs = new Set<Service>();
    let others: Service[] | undefined;

    const planFor = (group: SecurityGroup): GroupPlan => {
      const heirOf = (rule: Rule): string | undefined => {
        others ??= this.rivalsOf(service);
        const heir = others.find((other) => this.mayNeed(other, group, rule));
        if (heir) heirs.add(heir);
        return heir && defaultLoadBalancerName(heir);
      };
      if (inUse.has(group.GroupId)) return planGroup(group, name, needs, heirOf);
      // While it is unknown where nodes are, as when a cluster scales to zero, the rules that fit stay.
      const isUnknown = goal.mayBeElsewhere || unclear !== undefined;
      return planGroup(
        group,
        name,
        isUnknown ? { ...needs, required: [], tolerated: allOf(needs) } : NO_RULES,
        heirOf,
      );
    };
    const editable = all.filter((group) => group.GroupId !== this.config.ElbSecurityGroup);
    const plans = new Map(editable.map((group) => [group.GroupId ?? '', planFor(group)]));
    const needed = new Set([...inUse].flatMap((id) => needs.required.map((rule) => `${id} ${keyOf(rule)}`)));
    return {
      ...{ plans, heirs, needed, lingering },
      inUse: [...plans.keys()].filter((id) => inUse.has(id)),
      warning: needs.required.length > 0 ? unclear : undefined,
    };
  }

  private rivalsOf({ metadata: { uid } }: Service): Service[] {
    const isLive = ({ metadata, spec }: Service): boolean =>
      !metadata.deletionTimestamp && spec.type === 'LoadBalancer';
    return (this.context?.services() ?? []).filter(
      (other) =>
        other.metadata.uid !== uid &&
        isLive(other) &&
        !isImplementedElsewhere(other) &&
        !hasElbAddress(other),
    );
  }

  /** A Service that has not been synced since the start is judged by its ports. Its sync drops what it does not need. */
  private mayNeed(service: Service, group: SecurityGroup, rule: Rule): boolean {
    const needed = this.needed.get(service.metadata.uid);
    if (needed) return needed.has(`${group.GroupId} ${keyOf(rule)}`);
    if (!service.status?.loadBalancer?.ingress?.length) return false;
    // A rule that names a security group would keep that group from being deleted.
    if (!isRange(rule.source) && !peek(service, 'security-groups')?.includes(rule.source)) return false;
    const { ports = [], healthCheckNodePort } = service.spec;
    const toPods = peek(service, 'nlb-target-type') === 'ip';
    const probesKubeProxy =
      this.config.ClusterServiceLoadBalancerHealthProbeMode === 'Shared' ||
      ports.some(({ protocol }) => protocol === 'UDP');
    const checkPorts = [
      healthCheckNodePort,
      Number(peek(service, 'healthcheck-port')),
      probesKubeProxy && this.config.ClusterServiceSharedLoadBalancerHealthProbePort,
    ];
    // A named port could be any, but a rule that is too wide must not live on under its name.
    const mayBeNamed =
      rule.from < FIRST_NODE_PORT && (PRIVATE_RANGE.test(rule.source) || admits(service, rule.source));
    const isPodPort = (targetPort: unknown): boolean =>
      toPods && (typeof targetPort === 'string' ? mayBeNamed : targetPort === rule.from);
    return (
      checkPorts.includes(rule.from) ||
      ports.some(({ nodePort, targetPort }) => nodePort === rule.from || isPodPort(targetPort))
    );
  }
}
