import { hasStatus, type KubeApi, NODES } from '../../kube/api.js';
import { readNode } from '../../kube/node-protobuf.js';
import type { NodeAddress, StoredNode, Taint } from '../../kube/node.js';
import type { CloudNode } from '../../contract/cloud.js';

type Identity = Pick<CloudNode, 'name' | 'uid'>;
type Version = Identity & { readonly resourceVersion: string };

export interface NodeEdit {
  readonly labels?: Readonly<Record<string, string>>;
  readonly providerID?: string;
  /** The whole list. */
  readonly taints?: readonly Taint[];
}

interface Patched {
  /** The Node after the write, whether the patch was applied or met a conflict. Undefined if it has gone. */
  readonly node: StoredNode | undefined;
  readonly isApplied: boolean;
}

/** Each round of reading and writing is one attempt. Then the work waits and starts again. */
export const MAX_WRITE_ATTEMPTS = 8;

export const keepsChanging = (): Error =>
  new Error(
    `the Node changed again after each of ${MAX_WRITE_ATTEMPTS} writes; something else keeps rewriting it`,
  );

/** The Node has changed, has gone or has been replaced. The server refuses another UID as an edit of that field. */
function isOutdated(error: unknown): boolean {
  return hasStatus(error, 404, 409) || (hasStatus(error, 422) && error.message.includes('metadata.uid'));
}

/** Requests about one Node, which never touch its namesake. */
export class NodeWriter {
  constructor(private readonly api: Pick<KubeApi, 'request'>) {}

  async read({ name, uid }: Identity): Promise<StoredNode | undefined> {
    try {
      const node = (await this.api.request({
        verb: 'get',
        resource: NODES,
        name,
        readProtobuf: readNode,
      })) as StoredNode;
      return node.metadata.uid === uid ? node : undefined;
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  /** Several addresses may share a type, which is the key that the server would merge them by. */
  setAddresses(node: CloudNode, addresses: readonly NodeAddress[]): Promise<Patched> {
    // As in Go, the directive is left out when there is no list to replace.
    const status = {
      addresses: node.addresses.length > 0 ? [...addresses, { $patch: 'replace' }] : addresses,
    };
    return this.patch(node, { metadata: { uid: node.uid }, status }, 'status');
  }

  /** Applied only to that version, because the list of taints is replaced whole. */
  edit(node: Version, { labels, ...spec }: NodeEdit): Promise<Patched> {
    const { uid, resourceVersion } = node;
    return this.patch(node, { metadata: { uid, resourceVersion, labels }, spec });
  }

  /** Answers false if the Node is no longer at that version. */
  async delete({ name, uid, resourceVersion }: Version): Promise<boolean> {
    const body = { preconditions: { uid, resourceVersion } };
    try {
      await this.api.request({ verb: 'delete', resource: NODES, name, body });
      return true;
    } catch (error) {
      if (isOutdated(error)) return false;
      throw error;
    }
  }

  private async patch(node: Identity, body: object, subresource?: string): Promise<Patched> {
    const request = { verb: 'patch', resource: NODES, name: node.name, subresource, body } as const;
    try {
      return {
        node: (await this.api.request({ ...request, readProtobuf: readNode })) as StoredNode,
        isApplied: true,
      };
    } catch (error) {
      if (!isOutdated(error)) throw error;
      return { node: await this.read(node), isApplied: false };
    }
  }
}
