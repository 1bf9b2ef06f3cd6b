import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { RecordingCloud, type Call } from '../upstream/recording-cloud.js';
import { type ProcessOptions, startProcess } from './processes.js';

export const fromRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const COMMAND = fromRoot('dist/bin/kube-ccm.js');

/** Runs a Node.js program until the end of the test. It opens no port unless a flag says so. */
export function startManager(
  program: string,
  flags: readonly string[],
  options?: ProcessOptions & { node?: string },
) {
  const manager = startProcess(
    options?.node ?? process.execPath,
    [program, '--secure-port=0', '--bind-address=127.0.0.1', ...flags],
    options,
  );
  onTestFinished(async () => void (await manager.stop('SIGKILL')));
  return manager;
}

/** A cloud that several replicas share, and that knows which of them made each call. */
export async function sharedCloud() {
  const cloud = await RecordingCloud.start();
  const calls: Call[] = [];
  const held = new Map<string, Promise<void>>();
  cloud.intercept = async (call, apply) => (calls.push(call), await held.get(call.name), apply());
  onTestFinished(() => cloud.close());
  return {
    balancers: cloud.balancers,
    callsBy: (replica: string) =>
      calls.filter(({ by }) => by === replica).map(({ op, name }) => `${op} ${name}`),
    startReplica: (name: string, flags: readonly string[]) =>
      startManager(fromRoot('test/upstream/twin.js'), flags, {
        env: { CLOUD_URL: cloud.url, REPLICA: name },
      }),
    /** Holds the calls for that Service until the returned function is called. */
    hold(name: string) {
      let release!: () => void;
      held.set(name, new Promise((resolve) => (release = resolve)));
      return release;
    },
  };
}

/** As the kubelet does, it accepts any certificate unless `ca` is given. */
export function httpsGet(
  port: number,
  path: string,
  { token, ...tls }: any = {},
): Promise<{ status: number; body: string }> {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return new Promise((resolve, reject) => {
    request(
      { host: '127.0.0.1', port, path, headers, agent: false, rejectUnauthorized: Boolean(tls.ca), ...tls },
      async (response) => resolve({ status: response.statusCode!, body: await text(response) }),
    )
      .on('error', reject)
      .end();
  });
}
