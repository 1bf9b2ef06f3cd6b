// This process's own network namespace is the router. It also holds the control plane.
import { writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { run, startProcess } from '../support/processes.js';

export const TAP = 'tap0';
export const ROUTER = '10.77.0.1';
export const POD_RANGE = '10.244.0.0/16';
export const NODES = [
  { name: 'node-1', address: '10.77.0.11' },
  { name: 'node-2', address: '10.77.0.12' },
] as const;

/** A proxy on the router can listen on any of these addresses. */
export const PROXY_RANGE = '192.0.2.0/24';
/** Far from the Nodes' addresses, so that a test can tell whether a pod saw it. */
const CLIENT = '198.51.100.2';
const CLIENT_GATEWAY = '198.51.100.1';

const SETTINGS = {
  ip_forward: 1,
  fib_multipath_hash_policy: 1,
  // Else the Nodes would learn to bypass the router, and a missing route would not show.
  'conf/all/send_redirects': 0,
  'conf/default/send_redirects': 0,
};

export const ip = (words: string): Promise<string> => run('ip', words.split(' '));

export async function buildRouter(): Promise<void> {
  if (Object.keys(networkInterfaces()).length > 0)
    throw new Error('the cluster needs a network namespace of its own: start it with its npm script');
  for (const [name, value] of Object.entries(SETTINGS))
    writeFileSync(`/proc/sys/net/ipv4/${name}`, String(value));
  await ip('link set lo up');
  await ip(`tuntap add ${TAP} mode tap`);
  await ip(`address add ${ROUTER}/24 dev ${TAP}`);
  await ip(`link set ${TAP} up`);
  await ip(`route add local ${PROXY_RANGE} dev lo`);
}

/** A host on the router's other side. Gives the arguments with which nsenter runs a command there. */
export async function addClient(): Promise<string[]> {
  const host = startProcess('unshare', ['--net', 'sh', '-c', 'echo made; exec sleep infinity']);
  await host.waitForOutput(/made/);
  const enter = [`--net=/proc/${host.pid}/ns/net`];
  await ip(`link add outside up type veth peer name eth0 netns ${host.pid}`);
  await ip(`address add ${CLIENT_GATEWAY}/24 dev outside`);
  const steps = [
    'link set lo up',
    'link set eth0 up',
    `address add ${CLIENT}/24 dev eth0`,
    `route add default via ${CLIENT_GATEWAY}`,
  ];
  await run('nsenter', [...enter, 'ip', '-batch', '-'], { input: steps.join('\n') });
  return enter;
}
