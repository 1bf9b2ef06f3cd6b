import { Index } from '../../kernel/view.js';
import { type Answer, isMachine } from '../instances/answer.js';
import type { NodeFacts, NodeView } from '../instances/node-facts.js';

/** Which Nodes have each machine, or were offered it by name. It keeps two Nodes from getting one machine. */
export class Claims {
  private readonly byMachine = new Index();

  constructor(private readonly nodes: NodeView) {
    nodes.follow(({ key, old, entry }) => {
      const providerID = entry?.node.providerID;
      if (old?.node.providerID !== providerID) this.byMachine.set(key, providerID ? [providerID] : []);
    });
  }

  offer({ node, isInitialized }: NodeFacts, answer: Answer): void {
    if (isInitialized || node.providerID !== '' || answer.state === 'unknown') return;
    this.byMachine.set(node.name, isMachine(answer) ? [answer.providerID] : []);
  }

  /** A Node that has the machine but is not Ready is no rival. It is left behind when a machine joins under a new name. */
  rivalOf({ node }: NodeFacts, answer: Answer): string | undefined {
    if (!isMachine(answer)) return undefined;
    return this.byMachine.find(answer.providerID).find((name) => {
      const other = this.nodes.get(name);
      return name !== node.name && (other?.isReady || other?.node.providerID === '');
    });
  }
}
