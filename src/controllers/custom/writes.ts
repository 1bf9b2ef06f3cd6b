import type { ClusterObject, ObjectWrites } from '../../contract/controller.js';
import { hasStatus, type KubeApi, type KubeObject, listOne } from '../../kube/api.js';
import { keyOf } from '../../kube/informer.js';
import { originOf } from './objects.js';

interface Patch {
  readonly metadata?: object;
  readonly status?: object;
}

interface Current {
  readonly resourceVersion?: string;
  readonly finalizers?: readonly string[];
}

const MAX_ATTEMPTS = 8;

/**
 * Each write holds for one version of the object, and is made again on a conflict. The UID alone would not do: the
 * status of a custom resource ignores it. Answers false if the object has gone.
 */
async function patch(
  api: Pick<KubeApi, 'request'>,
  object: ClusterObject,
  patchFor: (current: Current) => Patch | undefined,
): Promise<boolean> {
  const { resource, view } = originOf(object);
  const { namespace, name, uid } = object.metadata;
  const cached = view?.get(keyOf(object.metadata))?.metadata;
  let current: Current = cached?.uid === uid ? cached : object.metadata;
  for (let attempt = 1; ; attempt++) {
    const change = patchFor(current);
    if (!change) return true;
    const metadata = { ...change.metadata, resourceVersion: current.resourceVersion };
    const subresource = change.status && 'status';
    const body = { ...change, metadata };
    const answer = api.request({
      verb: 'patch',
      isPlainMerge: true,
      resource,
      namespace,
      name,
      subresource,
      body,
    });
    try {
      await (view?.learnFrom(answer as Promise<KubeObject>) ?? answer);
      return true;
    } catch (error) {
      if (!hasStatus(error, 404, 409) || attempt === MAX_ATTEMPTS) throw error;
      const found = await listOne(api, resource, object.metadata);
      if (found?.metadata.uid !== uid) return false;
      if (subresource && hasStatus(error, 404))
        throw new Error(`${resource.plural} have no status subresource`, { cause: error });
      current = found.metadata;
    }
  }
}

export function objectWrites(api: Pick<KubeApi, 'request'>): ObjectWrites {
  async function change(object: ClusterObject, patchFor: Parameters<typeof patch>[2]): Promise<void> {
    if (!(await patch(api, object, patchFor)))
      throw new Error(`the ${object.kind} ${keyOf(object.metadata)} no longer exists`);
  }
  return {
    status: (object, status) => change(object, () => ({ status })),
    annotations: (object, annotations) => change(object, () => ({ metadata: { annotations } })),
    labels: (object, labels) => change(object, () => ({ metadata: { labels } })),
    addFinalizer: (object, finalizer) =>
      change(object, ({ finalizers = [] }) =>
        finalizers.includes(finalizer) ? undefined : { metadata: { finalizers: [...finalizers, finalizer] } },
      ),
    async removeFinalizer(object, finalizer) {
      await patch(api, object, ({ finalizers = [] }) => {
        const others = finalizers.filter((other) => other !== finalizer);
        return others.length < finalizers.length ? { metadata: { finalizers: others } } : undefined;
      });
    },
  };
}
