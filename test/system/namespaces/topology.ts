import { spawn } from 'node:child_process';
import { readlinkSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fromRoot } from '../../support/managers.js';
import { run } from '../../support/processes.js';

/** The test's own namespace is the edge host. It also holds the bridge and the control plane. */
export const EDGE = '10.200.0.1';
export const OUTSIDE = '10.201.0.2';
export const HAPROXY_POOL = '10.202.0.0/24';
export const POD_RANGE = '10.244.0.0/16';

function sh(script: string, prefix: readonly string[] = []) {
  const [program, ...args] = [...prefix, 'sh', '-ec', script];
  return run(program!, args);
}

/** A namespace that lasts as long as the peer in it, which ends when this process does. */
async function startHost() {
  const child = spawn('unshare', ['--net', process.execPath, fromRoot('test/system/namespaces/peer.js')], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  const prefix = ['nsenter', `--net=/proc/${child.pid}/ns/net`];
  const host = {
    pid: child.pid!,
    prefix,
    sh: (script: string) => sh(script, prefix),
    async order(...words: unknown[]): Promise<any> {
      child.stdin.write(`${JSON.stringify(words)}\n`);
      return JSON.parse((await answers.next()).value);
    },
    stop: () => child.stdin.end(),
  };
  await host.order('askHeld');
  if (readlinkSync(`/proc/${child.pid}/ns/net`) === readlinkSync('/proc/self/ns/net'))
    throw new Error('no namespace was made');
  await host.sh('ip link set lo up');
  return host;
}

export type Host = Awaited<ReturnType<typeof startHost>>;

async function startNode(index: number) {
  const [host, pod] = [await startHost(), await startHost()];
  const [name, address, podAddress] = [`node-${index}`, `10.200.0.1${index}`, `10.244.${index}.2`];
  await sh(
    `ip link add n${index} type veth peer name eth0 netns ${host.pid}; ip link set n${index} master br0 up`,
  );
  await sh(`ip route add 10.244.${index}.0/24 via ${address}`);
  await host.sh(`
    echo 1 > /proc/sys/net/ipv4/ip_forward
    ip address add ${address}/24 dev eth0; ip link set eth0 up; ip route add default via ${EDGE}
    ip route add 10.244.${3 - index}.0/24 via 10.200.0.1${3 - index}
    ip link add pod type veth peer name eth0 netns ${pod.pid}; ip address add 10.244.${index}.1/24 dev pod; ip link set pod up`);
  await pod.sh(
    `ip address add ${podAddress}/24 dev eth0; ip link set eth0 up; ip route add default via 10.244.${index}.1`,
  );
  await pod.order('serve', `pod-${index}`);
  return { name, address, podAddress, host, pod };
}

/** Two nodes with a pod each on one side of the edge host, and a client on its other side. */
export async function buildTopology() {
  for (const setting of ['ip_forward', 'fib_multipath_hash_policy'])
    writeFileSync(`/proc/sys/net/ipv4/${setting}`, '1');
  await sh(
    `ip link add br0 type bridge; ip address add ${EDGE}/24 dev br0; ip link set br0 up; ip route add local ${HAPROXY_POOL} dev lo`,
  );
  const nodes = [await startNode(1), await startNode(2)] as const;
  const outside = await startHost();
  await sh(
    `ip link add out type veth peer name eth0 netns ${outside.pid}; ip address add 10.201.0.1/24 dev out; ip link set out up`,
  );
  await outside.sh(
    `ip address add ${OUTSIDE}/24 dev eth0; ip link set eth0 up; ip route add default via 10.201.0.1`,
  );
  return {
    nodes,
    outside,
    stop: () => [outside, ...nodes.flatMap(({ host, pod }) => [host, pod])].forEach((host) => host.stop()),
  };
}
