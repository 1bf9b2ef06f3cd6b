import type { V1Node } from '@kubernetes/client-node';
import { checkCloud } from '../../controllers/check-cloud.js';
import { type Answer, checkAnswers, isMachine, type Machine } from '../../controllers/instances/answer.js';
import { toCloudNode } from '../../controllers/instances/node-facts.js';
import type { StoredNode } from '../../kube/node.js';
import type { CloudNode, Instances } from '../../contract/cloud.js';
import { buildNode } from '../builders.js';
import { silentLog } from '../silent-log.js';
import { patiently } from './patiently.js';

export interface InstancesConformanceOptions {
  /** Called for each case. */
  createInstances(): Instances | Promise<Instances>;
  /** Two Nodes of running machines, with their providerIDs. Default: `buildNode` with the names node-1 and node-2. */
  readonly nodes?: readonly V1Node[];
  /** A well-formed providerID of this cloud that no machine has ever had. Default `fake://absent`. */
  readonly absentProviderID?: string;
  /** False for a cloud whose kubelets must be given `--provider-id`. Default true. */
  readonly findsByName?: boolean;
  /** Adds a case. Make the cloud's API fail, as with bad credentials, and give a function that mends it. */
  breakCloud?(): (() => unknown) | Promise<() => unknown>;
  /** Adds a case. Stop the machine of the second Node, and return when the cloud shows that. */
  stop?(node: CloudNode): unknown;
  /** Adds the last case. Destroy the machine of the second Node, and return when the cloud shows that. */
  terminate?(node: CloudNode): unknown;
  /** For one call, with its retry-afters. Default 1 minute. */
  readonly timeoutMs?: number;
}

const textOf = (answer: Answer): string =>
  answer.state === 'unknown' ? `no answer (${answer.message})` : answer.state;

/** Calls a cloud's instances as the controllers would, for one conformance case. */
export class InstanceTrial {
  readonly first: CloudNode;
  readonly second: CloudNode;
  /** A Node whose machine never existed. */
  readonly absent: CloudNode;

  constructor(
    readonly options: InstancesConformanceOptions,
    readonly instances: Instances,
  ) {
    checkCloud({ instances });
    const {
      nodes = ['node-1', 'node-2'].map((name) => buildNode({ name })),
      absentProviderID = 'fake://absent',
    } = options;
    const [first, second] = nodes.map((node) => {
      const metadata = { uid: `uid-of-${node.metadata?.name}`, ...node.metadata };
      return toCloudNode(structuredClone({ ...node, metadata }) as StoredNode, instances.nodeAnnotations);
    });
    if (!first?.providerID || !second?.providerID)
      throw new TypeError('the option nodes needs two Nodes that have providerIDs');
    [this.first, this.second] = [first, second];
    this.absent = {
      name: 'absent',
      uid: 'absent',
      providerID: absentProviderID,
      labels: {},
      annotations: {},
      addresses: [],
    };
  }

  /** In batches no larger than the cloud allows. Throws what `describe` throws. */
  async describe(
    nodes: readonly CloudNode[],
    { fresh = true, signal }: { fresh?: boolean; signal?: AbortSignal } = {},
  ): Promise<Answer[]> {
    const { batchSize = nodes.length } = this.instances;
    const answers: Answer[] = [];
    for (let start = 0; start < nodes.length; start += batchSize) {
      const batch = nodes.slice(start, start + batchSize);
      const request = { clusterName: 'kubernetes', log: silentLog, nodes: batch, fresh };
      const call = (deadline: AbortSignal): Promise<unknown> =>
        this.instances.describe({ ...request, signal: signal ?? deadline });
      // A call that is made to fail may ask for a retry for ever.
      const given = await (signal ? call(signal) : patiently('describe', call, this.options.timeoutMs));
      answers.push(...checkAnswers(batch, given, this.instances.ignoresCase));
    }
    return answers;
  }

  /** Asks about all the Nodes at once. Each must be in one of the states that follow it. */
  async expect(...wanted: (readonly [CloudNode, ...Answer['state'][]])[]): Promise<Answer[]> {
    const answers = await this.describe(wanted.map(([node]) => node));
    wanted.forEach(([{ name, providerID }, ...states], index) => {
      const answer = answers[index] as Answer;
      if (states.includes(answer.state)) return;
      const expected = states.join(' or ').replace('unknown', 'an Error');
      throw new Error(
        `for Node ${name} with providerID "${providerID}", expected ${expected}, but got ${textOf(answer)}`,
      );
    });
    return answers;
  }

  async expectRunning(...nodes: CloudNode[]): Promise<Machine[]> {
    return (await this.expect(...nodes.map((node) => [node, 'running'] as const))).filter(isMachine);
  }

  /** The call may throw, give Errors, or even succeed. */
  async expectNoFalseAbsence(signal: AbortSignal): Promise<Answer[]> {
    const answers = await this.describe([this.first, this.second], { signal }).catch(() => []);
    const lie = answers.find(({ state }) => state !== 'unknown' && state !== 'running');
    if (lie) throw new Error(`a running machine was called ${lie.state}`);
    return answers;
  }
}
