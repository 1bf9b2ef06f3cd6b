import type { CloudNode } from '../../contract/cloud.js';
import { type ApiRequest, hasStatus, type KubeApi, NODES, unlessRefused } from '../../kube/api.js';
import { readNode } from '../../kube/node-protobuf.js';
import type { NodeAddress, StoredNode, Taint } from '../../kube/node.js';
import type { NodeFacts, NodeView } from './node-facts.js';

export interface NodeEdit {
  readonly labels?: Readonly<Record<string, string>>;
  readonly providerID?: string;
  /** The whole list. */
  readonly taints?: readonly Taint[];
}

/** After `outdated`, the view shows the Node as it is now, so plan again. */
export type WriteOutcome = 'applied' | 'outdated' | 'gone';

/** Then the work waits and starts again. */
export const MAX_WRITE_ATTEMPTS = 8;

export const keepsChanging = (): Error =>
  new Error(
    `the Node changed again after each of ${MAX_WRITE_ATTEMPTS} writes; something else keeps rewriting it`,
  );

/** The Node has changed, has gone or has been replaced. The server refuses another UID as an edit of that field. */
export function isOutdated(error: unknown): boolean {
  return hasStatus(error, 404, 409) || (hasStatus(error, 422) && error.message.includes('metadata.uid'));
}

/** Requests about one Node, which never touch its namesake. Their answers go into the view. */
export class NodeWriter {
  constructor(
    private readonly api: Pick<KubeApi, 'request'>,
    private readonly nodes: NodeView,
  ) {}

  /** Answers whether it still exists. */
  async refresh({ name, uid }: CloudNode): Promise<boolean> {
    return (await unlessRefused(this.send({ verb: 'get', name }), 404))?.metadata.uid === uid;
  }

  patchStatus({ name, uid }: CloudNode, status: object): Promise<unknown> {
    return this.send({ verb: 'patch', name, subresource: 'status', body: { metadata: { uid }, status } });
  }

  /** Several addresses may share a type, which is the key that the server would merge them by. */
  setAddresses(node: CloudNode, wanted: readonly NodeAddress[]): Promise<WriteOutcome> {
    // As in Go, the directive is left out when there is no list to replace.
    const addresses = node.addresses.length > 0 ? [...wanted, { $patch: 'replace' }] : wanted;
    return this.outcomeOf(node, this.patchStatus(node, { addresses }));
  }

  /** Applied only to that version, because the list of taints is replaced whole. */
  edit({ node, resourceVersion }: NodeFacts, { labels, ...spec }: NodeEdit): Promise<WriteOutcome> {
    const body = { metadata: { uid: node.uid, resourceVersion, labels }, spec };
    return this.outcomeOf(node, this.send({ verb: 'patch', name: node.name, body }));
  }

  /** Applied only to that version. */
  delete({ node, resourceVersion }: NodeFacts): Promise<WriteOutcome> {
    const body = { preconditions: { uid: node.uid, resourceVersion } };
    return this.outcomeOf(node, this.api.request({ verb: 'delete', resource: NODES, name: node.name, body }));
  }

  private send(request: Omit<ApiRequest, 'resource'>): Promise<StoredNode> {
    const answer = this.api.request({ ...request, resource: NODES, readProtobuf: readNode });
    return this.nodes.learnFrom(answer as Promise<StoredNode>);
  }

  private async outcomeOf(node: CloudNode, write: Promise<unknown>): Promise<WriteOutcome> {
    try {
      await write;
      return 'applied';
    } catch (error) {
      if (!isOutdated(error)) throw error;
      return (await this.refresh(node)) ? 'outdated' : 'gone';
    }
  }
}
