export const SERVICE_CONTROLLER = 'service-lb-controller';
export const NODE_CONTROLLER = 'cloud-node-controller';
export const NODE_LIFECYCLE_CONTROLLER = 'cloud-node-lifecycle-controller';
export const ROUTE_CONTROLLER = 'node-route-controller';

/** Each runs if the cloud has one of these parts. */
export const CLOUD_PARTS = {
  [SERVICE_CONTROLLER]: ['loadBalancers', 'inventory'],
  [NODE_CONTROLLER]: ['instances'],
  [NODE_LIFECYCLE_CONTROLLER]: ['instances'],
  [ROUTE_CONTROLLER]: ['routes'],
} as const;

export const CLOUD_CONTROLLERS = Object.keys(CLOUD_PARTS);

/** Go's controllers by their present names, each with the other names that flags and files use for it. */
const GO_CONTROLLERS: Readonly<Record<string, readonly string[]>> = {
  [SERVICE_CONTROLLER]: ['service', 'service-controller'],
  [NODE_CONTROLLER]: ['cloud-node'],
  [NODE_LIFECYCLE_CONTROLLER]: ['cloud-node-lifecycle'],
  [ROUTE_CONTROLLER]: ['route', 'route-controller'],
  'node-ipam-controller': ['nodeipam'],
  tagging: [],
};

export const GO_CONTROLLER_NAMES = Object.entries(GO_CONTROLLERS).flat(2);

export function canonicalName(typed: string): string {
  const name = typed.trim().toLowerCase();
  return Object.entries(GO_CONTROLLERS).find(([, aliases]) => aliases.includes(name))?.[0] ?? name;
}
