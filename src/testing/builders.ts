import { createHash, randomUUID } from 'node:crypto';
import type { V1EndpointSlice, V1Node, V1ServicePort, V1ServiceSpec, V1Taint } from '@kubernetes/client-node';
import type { LoadBalancerRequest, Service } from '../contract/contract.js';
import { annotated, checkAnnotationPatch } from '../controllers/service/cache/intent.js';
import { cutDown } from '../controllers/service/nodes/node-cache.js';
import { SERVICE_NAME_LABEL } from '../controllers/service/cache/slice-cache.js';
import { type StoredNode, UNINITIALIZED_TAINT } from '../kube/node.js';
import { defaultSpec } from './cluster/service-rules.js';
import { silentLog } from './silent-log.js';

export interface ServiceOptions {
  /** Default `web`. */
  readonly name?: string;
  /** Default `default`. */
  readonly namespace?: string;
  /** A number is a TCP port. Default [80]. */
  readonly ports?: readonly (number | V1ServicePort)[];
  readonly annotations?: Readonly<Record<string, string>>;
  readonly labels?: Readonly<Record<string, string>>;
  /** Any other field. The type is LoadBalancer unless given here. */
  readonly spec?: V1ServiceSpec;
}

export interface NodeOptions {
  /** Default `node-1`. */
  readonly name?: string;
  /** Its InternalIP. Default: one in 10.0.0.0/8 that follows from the name. */
  readonly address?: string;
  readonly providerID?: string;
  readonly labels?: Readonly<Record<string, string>>;
  /** Default true. */
  readonly ready?: boolean;
  /** A string is the key of a NoSchedule taint. */
  readonly taints?: readonly (string | V1Taint)[];
  readonly annotations?: Readonly<Record<string, string>>;
  readonly podCIDRs?: readonly string[];
  /** As a kubelet registers it: with the uninitialized taint and a Hostname, and no default providerID or IP. */
  readonly uninitialized?: boolean;
}

export interface RecordedEvent {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** A Service with a new UID, and what the API server would fill in: node ports, protocols and policies. */
export function buildService(options: ServiceOptions = {}): Service {
  const { name = 'web', namespace = 'default', ports = [80], annotations, labels, spec } = options;
  const named = ports.map((given) => {
    const port = typeof given === 'number' ? { port: given } : given;
    return { name: `${port.protocol?.toLowerCase() ?? 'tcp'}-${port.port}`, ...port };
  });
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace, uid: randomUUID(), annotations: { ...annotations }, labels: { ...labels } },
    spec: defaultSpec(`${namespace}/${name}`, { type: 'LoadBalancer', ports: named, ...spec }),
    status: { loadBalancer: {} },
  };
}

export const addressFor = (nodeName: string): string =>
  `10.${createHash('sha256').update(nodeName).digest().subarray(0, 3).join('.')}`;

export function buildNode(options: NodeOptions = {}): V1Node {
  const { name = 'node-1', labels, annotations, podCIDRs, ready = true, uninitialized = false } = options;
  const defaults = uninitialized ? {} : { providerID: `fake://${name}`, address: addressFor(name) };
  const { providerID = defaults.providerID, address = defaults.address } = options;
  const startingTaints = uninitialized
    ? [{ key: UNINITIALIZED_TAINT, value: 'true', effect: 'NoSchedule' }]
    : [];
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels: { ...labels }, ...(annotations && { annotations: { ...annotations } }) },
    spec: {
      ...(providerID !== undefined && { providerID }),
      ...(podCIDRs && { podCIDR: podCIDRs[0], podCIDRs: [...podCIDRs] }),
      taints: [...startingTaints, ...(options.taints ?? [])].map((taint) =>
        typeof taint === 'string' ? { key: taint, effect: 'NoSchedule' } : taint,
      ),
    },
    status: {
      addresses: [
        ...(address === undefined ? [] : [{ type: 'InternalIP', address }]),
        ...(uninitialized ? [{ type: 'Hostname', address: name }] : []),
      ],
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    },
  };
}

/** Ready pods at these addresses, behind each of the Service's ports. */
export function buildEndpointSlice(options: {
  readonly service: Service;
  readonly addresses: readonly string[];
  readonly name?: string;
}): V1EndpointSlice {
  const { service, addresses, name = `${service.metadata.name}-1` } = options;
  return {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: {
      name,
      namespace: service.metadata.namespace,
      labels: { [SERVICE_NAME_LABEL]: service.metadata.name },
    },
    addressType: addresses[0]?.includes(':') ? 'IPv6' : 'IPv4',
    ports: service.spec.ports?.map(({ name = '', protocol, port, targetPort }) => ({
      name,
      protocol,
      port: typeof targetPort === 'number' ? targetPort : port,
    })),
    endpoints: addresses.map((address) => ({ addresses: [address], conditions: { ready: true } })),
  };
}

/** For calling a provider directly. `annotate` changes the given Service, and Events land in `recordedEvents`. */
export function buildRequest(
  options: Partial<
    Pick<LoadBalancerRequest, 'service' | 'endpointSlices' | 'clusterName' | 'signal' | 'log'>
  > & {
    /** Used as they are: no predicate is applied. Default: one node. */
    readonly nodes?: readonly V1Node[];
    /** The provider's declaration of that name. */
    readonly nodeAnnotations?: readonly string[];
  } = {},
): LoadBalancerRequest & { readonly recordedEvents: readonly RecordedEvent[] } {
  const {
    service = buildService(),
    nodes = [buildNode()],
    endpointSlices,
    clusterName = 'kubernetes',
  } = options;
  const recordedEvents: RecordedEvent[] = [];
  const cut = nodes.map((node) => cutDown(structuredClone(node) as StoredNode, options.nodeAnnotations));
  return {
    clusterName,
    signal: options.signal ?? new AbortController().signal,
    log: options.log ?? silentLog,
    service: structuredClone(service),
    nodes: Object.freeze(cut.sort((first, second) => (first.name < second.name ? -1 : 1))),
    endpointSlices,
    events: {
      normal: (reason, message) => void recordedEvents.push({ type: 'Normal', reason, message }),
      warning: (reason, message) => void recordedEvents.push({ type: 'Warning', reason, message }),
    },
    async annotate(patch) {
      service.metadata.annotations = annotated(service.metadata.annotations, checkAnnotationPatch(patch));
    },
    recordedEvents,
  };
}
