export const SHARED_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';
export const OTHER_FINALIZER = 'example.com/hold';
export const OTHER_CLASS = 'example.com/other';
export const EXCLUDE_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const AUTOSCALER_TAINT = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };

export const NODES = '/api/v1/nodes';
export const SERVICES = '/api/v1/namespaces/default/services';
export const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
export const MAIN_LEASE = `${LEASES}/cloud-controller-manager`;

export const portList = (...ports: number[]) => ports.map((port) => ({ name: `p${port}`, port }));
export const addressList = (address: string) => [{ type: 'InternalIP', address }];

export function service(name: string, spec: object = {}, metadata: object = {}) {
  return { metadata: { name, ...metadata }, spec: { type: 'LoadBalancer', ports: portList(80), ...spec } };
}

export function node(name: string, address: string, labels: object = {}) {
  return {
    metadata: { name, labels },
    status: { addresses: addressList(address), conditions: [{ type: 'Ready', status: 'True' }] },
  };
}
