import { createHash } from 'node:crypto';
import { familyOf, hostAndPort } from '../addresses/address-pool.js';
import { FILES } from '../state/files.js';
import type { Balancer } from './balancer.js';
import type { Config } from './settings.js';
import { serverName, type Slots } from './slots.js';

export interface Listener {
  /** Of its section in the configuration. */
  readonly name: string;
  readonly address: string;
  readonly port: number;
  readonly nodePort: number;
}

/** A section with one server for each slot. */
export interface Backend {
  readonly name: string;
  /** It holds health checks, and carries no traffic. */
  readonly isCheck: boolean;
  /** The names of its nodes, by address. The servers of other slots are disabled. */
  readonly nodes: ReadonlyMap<string, string>;
}

export interface Rendering {
  readonly text: string;
  /** A digest of all that takes a reload, which is all but the nodes. HAProxy reports it. */
  readonly id: string;
  readonly slots: Slots;
  readonly backends: readonly Backend[];
}

interface Section extends Backend {
  readonly head: string;
  readonly serverPort: number;
  readonly serverOptions: (server: string) => string;
}

const SEND_PROXY = { none: '', v1: ' send-proxy', v2: ' send-proxy-v2' };
const ADMIN_SOCKET = `stats socket unix@${FILES.adminSocket} mode 600 level admin expose-fd listeners`;
const SPARE_ADDRESS = '127.0.0.1';

/** Names are the only free text in the configuration. The underscore is kept back as a separator. */
function safeName(name: string): string {
  return name.replace(/[^a-z\d.-]/gi, '.').slice(0, 253);
}

/** Whether this is a listener that the Service `namespace/name` has, or once had. */
export function isListenerOf(name: string, listenerName: string): boolean {
  return listenerName.startsWith(`${safeName(name)}_`);
}

export function listenersOf({ name, addresses, ports }: Balancer): Listener[] {
  return addresses.flatMap((address) =>
    ports.map(({ port, nodePort }) => ({
      name: `${safeName(name)}_${address}:${port}`,
      address,
      port,
      nodePort,
    })),
  );
}

/** The `address:port` that ends a listener's name, which is the same whichever Service has it. */
export function socketOf(listenerName: string): string {
  return listenerName.slice(listenerName.lastIndexOf('_') + 1);
}

/** The backend that takes a listener's traffic while no node passes its check. */
export function failOpenBackendOf(listenerName: string): string {
  return `unchecked_${listenerName}`;
}

/** Saved health is matched by name and brings its port along, so the port is in this name. */
function checkBackendOf(port: number): string {
  return `health_${port}`;
}

function block(heading: string, lines: readonly string[]): string {
  return `${[heading, ...lines].join('\n  ')}\n`;
}

/** HAProxy would match an IPv4 client against IPv6 ranges too, and the reverse, so each gets only its own. */
function admission({ sourceRanges }: Balancer, address: string): string[] {
  const ranges = sourceRanges.filter((range) => familyOf(range) === familyOf(address));
  if (ranges.some((range) => range.endsWith('/0'))) return [];
  if (ranges.length === 0) return ['tcp-request connection reject'];
  return [
    ...ranges.map((range) => `acl admitted src ${range}`),
    'tcp-request connection reject unless admitted',
  ];
}

/** HAProxy fails open by itself, because whatever fails the checks may have stopped the manager too. */
function trafficSections(balancer: Balancer): Section[] {
  const isHashed = balancer.algorithm === 'source';
  const options = (isHashed ? ' weight 16' : '') + SEND_PROXY[balancer.proxyProtocol];
  const checks = checkBackendOf(balancer.healthCheck.port);
  const nodes = new Map(balancer.nodes.map(({ name, address }) => [address, name]));
  const balancing = [
    `balance ${balancer.algorithm}`,
    ...(isHashed ? ['hash-type consistent'] : []),
    `timeout connect ${balancer.connectTimeoutMs}ms`,
    `timeout server ${balancer.idleTimeoutMs}ms`,
  ];
  return listenersOf(balancer).flatMap(({ name, address, port, nodePort }) => {
    const shared = { isCheck: false, nodes, serverPort: nodePort };
    const failOpen = failOpenBackendOf(name);
    const head = block(`listen ${name}`, [
      `bind ${hostAndPort(address, port)}`,
      ...admission(balancer, address),
      `use_backend ${failOpen} if { nbsrv(${name}) eq 0 }`,
      ...balancing.toSpliced(-1, 0, `timeout client ${balancer.idleTimeoutMs}ms`),
    ]);
    return [
      { ...shared, name, head, serverOptions: (server) => ` track ${checks}/${server}${options}` },
      {
        ...shared,
        name: failOpen,
        head: block(`backend ${failOpen}`, balancing),
        serverOptions: () => options,
      },
    ];
  });
}

/** Each node is checked once per health port, however many Services use it: a check costs a descriptor. */
function checkSections(balancers: readonly Balancer[], intervalMs: number): Section[] {
  const nodesByPort = new Map<number, Map<string, string>>();
  for (const { healthCheck, nodes } of balancers) {
    const checked = nodesByPort.get(healthCheck.port) ?? new Map<string, string>();
    nodesByPort.set(healthCheck.port, checked);
    for (const { name, address } of nodes) checked.set(address, name);
  }
  return [...nodesByPort].map(([port, nodes]) => ({
    name: checkBackendOf(port),
    isCheck: true,
    nodes,
    head: block(`backend ${checkBackendOf(port)}`, [
      'option httpchk GET /healthz',
      'http-check expect status 200',
      'load-server-state-from-file global',
      'timeout connect 2s',
      'timeout check 2s',
      'timeout server 2s',
      `default-server inter ${intervalMs}ms fall 2 rise 1`,
    ]),
    serverPort: port,
    serverOptions: () => ' check',
  }));
}

function serverLine({ nodes, serverPort, serverOptions }: Section, slot: number, address = ''): string {
  const node = nodes.get(address);
  const target = hostAndPort(node === undefined ? SPARE_ADDRESS : address, serverPort);
  const line = `  server ${serverName(slot)} ${target}${serverOptions(serverName(slot))}`;
  return node === undefined ? `${line} disabled\n` : `${line} # ${safeName(node)}\n`;
}

/** The same balancers, in any order, give the same text. Each of their nodes must have a slot. */
export function render(balancers: readonly Balancer[], slots: Slots, config: Config): Rendering {
  const sorted = balancers.toSorted((a, b) => (a.name + a.uid < b.name + b.uid ? -1 : 1));
  const sections = [...checkSections(sorted, config.healthCheckInterval), ...sorted.flatMap(trafficSections)];
  const global = [
    ADMIN_SOCKET,
    `server-state-file ${FILES.health}`,
    // Some containers allow a billion descriptors, and HAProxy would set memory aside for each.
    'fd-hard-limit 1048576',
    // From 3.3, HAProxy would end a worker that has outlived 50 reloads, and tell no Service.
    'mworker-max-reloads 2147483647',
    // After a load, a server counts as healthy until its first check.
    'max-spread-checks 50ms',
    'spread-checks 10',
    ...(config.drainTimeout > 0 ? [`hard-stop-after ${config.drainTimeout}ms`] : []),
  ];
  const defaults = block('defaults', ['mode tcp', 'retries 3', 'option redispatch 1']);
  const withoutNodes = sections.map((section) => section.head + serverLine(section, slots.length));
  const id = createHash('sha256')
    .update([...global, defaults, ...withoutNodes].join('\n'))
    .digest('hex')
    .slice(0, 32);
  const text = [
    `# Written by kube-ccm, which overwrites any edit.\n# Slots: ${slots.join()}`,
    block('global', [`description ${id}`, ...global]),
    defaults,
    ...sections.map(
      (section) => section.head + slots.map((address, slot) => serverLine(section, slot, address)).join(''),
    ),
  ].join('\n');
  return { text, id, slots, backends: sections };
}

export function withoutAdminSocket(text: string): string {
  return text.replace(`  ${ADMIN_SOCKET}\n`, '');
}
