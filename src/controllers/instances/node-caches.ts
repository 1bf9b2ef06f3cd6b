import type { Instances } from '../../contract/cloud.js';
import type { Kernel } from '../../kernel/kernel.js';
import { View } from '../../kernel/view.js';
import type { Watch } from '../../kube/informer.js';
import { SMALL_NODES } from '../../kube/node-protobuf.js';
import { InstanceMemory } from './instance-memory.js';
import { factsOf, type NodeView } from './node-facts.js';

/** The node, node-lifecycle and route controllers of one manager share these. */
export interface NodeCaches {
  readonly nodes: NodeView;
  readonly memory: InstanceMemory;
  readonly watch: Watch;
}

export function nodeCaches(kernel: Kernel, instances: Instances | undefined): NodeCaches {
  const nodes: NodeView = new View((stored, old) => factsOf(stored, old, instances));
  const memory = new InstanceMemory(nodes, kernel.clock);
  return { nodes, memory, watch: kernel.watch({ ...SMALL_NODES, cache: nodes }) };
}
