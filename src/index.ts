export { loadKubeConfig } from './kube/client/kube-config.js';
export { annotation } from './contract/annotation-schemas.js';
export type {
  Cloud,
  CloudNode,
  DescribeRequest,
  Instance,
  Instances,
  Inventory,
  OrphanDeletionRequest,
  Route,
  RouteDeletionRequest,
  RouteRequest,
  Routes,
} from './contract/cloud.js';
export type {
  CloudProvider,
  Context,
  LoadBalancerNode,
  LoadBalancerRequest,
  Logger,
  ProviderContext,
  Service,
  ServiceFeature,
  ServiceRequest,
} from './contract/contract.js';
export {
  type ClusterObject,
  type ControllerDefinition,
  defineController,
  type PreviewRequest,
  type ReconcileRequest,
} from './contract/controller.js';
export { credentialFile } from './contract/credential-file.js';
export { ImplementedElsewhereError, InvalidServiceError, RetryAfterError } from './contract/errors.js';
export { canonicalIP, defaultLoadBalancerName, healthCheck, nodeAddress } from './contract/helpers.js';
export { parseAnnotations } from './contract/parse-annotations.js';
export { pollUntil } from './contract/poll.js';
export { canonicalRange, sourceRanges } from './contract/source-ranges.js';
export type { LoadBalancerStatus } from './contract/status.js';
export { quote } from './contract/text.js';
export { unlessAborted } from './util/clock.js';
export {
  CloudControllerManager,
  type CloudControllerManagerOptions,
  ServiceController,
  type ServiceControllerOptions,
} from './embedding.js';
export {
  type NodeCandidate,
  nodeIsNotExcluded,
  nodeIsNotLeaving,
  nodeIsReady,
  type NodePredicate,
} from './controllers/service/nodes/node-predicates.js';
