import { type ControllerDefinition, defineController, type PreviewRequest } from '../../../index.js';
import { type Account, cannotTell } from '../account.js';
import type { AwsApi } from '../api/aws-api.js';
import { hasCode } from '../api/aws-error.js';
import { Pacer } from '../api/pacer.js';
import { parseProviderID } from '../api/provider-id.js';
import { describeValues } from '../plan/step.js';
import { TAGGED_LABEL, taggedLabelValue } from '../stored/names.js';
import { toList } from '../stored/tags.js';
import type { TaggingSettings } from './settings.js';

type Request = PreviewRequest<{ nodes: 'nodes' }> & { readonly sawDeletion?: boolean };
type Node = NonNullable<ReturnType<Request['caches']['nodes']['get']>>;

interface Change {
  readonly instanceId: string;
  readonly region: string | undefined;
  /** The Node whose instance is to be tagged. Without one, the instance is untagged. */
  readonly node: Node | undefined;
}

/** EC2 may take this long to know a new instance. */
const NEW_NODE_MS = 300_000;
const NO_SUCH_INSTANCE = ['InvalidInstanceID.NotFound', 'InvalidInstanceID.Malformed', 'InvalidID'];

/** A key holds the providerID, because that is needed after the Node has gone. Fargate has no instances. */
function keysOf({ metadata, spec }: Node): string[] {
  return parseProviderID(spec?.providerID ?? '')?.id.startsWith('i-')
    ? [`${metadata.name} ${spec?.providerID}`]
    : [];
}

function plan(
  { key, caches, sawDeletion }: Request,
  label: string,
  home: string | undefined,
): Change | undefined {
  const [name = '', providerID = ''] = key.split(' ');
  const { id: instanceId = '', region = home } = parseProviderID(providerID) ?? {};
  if (home && region !== home) return undefined;
  const node = caches.nodes.get(name);
  if (node?.spec?.providerID === providerID)
    return node.metadata.labels?.[TAGGED_LABEL] === label ? undefined : { instanceId, region, node };
  if (!sawDeletion) return undefined;
  const hasOtherNode = caches.nodes
    .list()
    .some(({ spec }) => parseProviderID(spec?.providerID ?? '')?.id === instanceId);
  return hasOtherNode ? undefined : { instanceId, region, node: undefined };
}

function needsTags(): never {
  throw new Error('the tagging controller needs --tags, such as --tags=team=edge');
}

/** Tags each Node's instance, and untags it when the Node goes. A label on the Node says that it is done. */
export function taggingController(
  account: Account,
  { tags, concurrency, limit }: TaggingSettings,
): ControllerDefinition {
  if (Object.keys(tags).length === 0)
    return defineController({ watches: {}, offByDefault: true, reconcile: needsTags, preview: needsTags });
  const label = taggedLabelValue(tags);
  const pacer = new Pacer(1000);

  async function connect({ region }: Change, signal: AbortSignal): Promise<AwsApi> {
    if (!region) throw cannotTell('AWS region', 'Region', 'the Node does not show it');
    if (limit) await pacer.takeFrom(limit, signal);
    return account.apiIn(region, signal);
  }

  return defineController({
    watches: { nodes: { apiVersion: 'v1', resource: 'nodes', keys: keysOf } },
    offByDefault: true,
    concurrency,
    preview(request) {
      const change = plan(request, label, account.region);
      return change ? [`tag ${change.instanceId}: ${describeValues(tags)}`] : [];
    },
    async reconcile(request) {
      const change = plan(request, label, account.region);
      if (!change) return;
      const { instanceId, node } = change;
      const aws = await connect(change, request.signal);
      const input = { Resources: [instanceId], Tags: toList(tags) };
      try {
        await (node ? aws.ec2('createTags', input) : aws.ec2('deleteTags', input));
      } catch (error) {
        const isNew = Date.now() - Number(node?.metadata.creationTimestamp) < NEW_NODE_MS;
        if (isNew || !hasCode(error, ...NO_SUCH_INSTANCE)) throw error;
        return request.log.info(`EC2 does not know ${instanceId}, so its tags are left`);
      }
      if (node) await request.write.labels(node, { [TAGGED_LABEL]: label });
    },
  });
}
