import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterCrash, temporaryDirectory, waitFor } from '../processes.js';

function readOf(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

export function signal(pid: number, name: NodeJS.Signals) {
  try {
    process.kill(pid, name);
  } catch {
    // It has ended with its master.
  }
}

/** HAProxy outlives its manager by design, so whoever owns the directory must end it. */
export function stateDirectory() {
  const scratch = temporaryDirectory('haproxy');
  const file = (name: string) => join(scratch.path, name);
  const pid = () => Number(readFileSync(file('haproxy.pid'), 'utf8'));
  // A zombie has no command line.
  const processes = () =>
    readdirSync('/proc')
      .map(Number)
      .filter((id) => id && readOf(id, 'cmdline').includes(`\0-f\0${file('haproxy.cfg')}\0`));
  const isMaster = (id: number) => readOf(id, 'stat').split(' ')[5] === String(id);
  const callOff = afterCrash('kill "$(cat "$1")"', file('haproxy.pid'));
  async function stopHaproxy() {
    const spare = processes().flatMap(
      (id) => /\/dev\/shm\/kube-ccm-run-\w+/.exec(readOf(id, 'cmdline')) ?? [],
    );
    await waitFor(() => processes().map((id) => signal(id, 'SIGKILL')).length === 0);
    for (const path of spare) rmSync(path, { recursive: true, force: true });
  }
  return {
    path: scratch.path,
    file,
    pid,
    masters: () => processes().filter(isMaster),
    workers: () => processes().filter((id) => !isMaster(id)),
    /** Of the master and all workers, with shared pages counted once. */
    megabytes: () =>
      processes().reduce(
        (sum, id) => sum + Number(/^Pss:\s+(\d+)/m.exec(readOf(id, 'smaps_rollup'))?.[1] ?? 0),
        0,
      ) / 1024,
    stopHaproxy,
    async remove() {
      await stopHaproxy();
      callOff();
      scratch.remove();
    },
  };
}

/** What the running HAProxy says about its servers. */
export async function serversOf({ file }: ReturnType<typeof stateDirectory>) {
  const answer = await text(connect(file('admin.sock')).end('show servers state\n'));
  return (answer.match(/^\d+ .+$/gm) ?? []).map((line) => {
    const [, backend, id, name, address, state, admin, weight, ...rest] = line.split(' ');
    const isEnabled = (Number(admin) & 0x23) === 0;
    return {
      backend: backend!,
      id,
      name,
      weight,
      port: rest[10],
      isEnabled,
      ...(isEnabled && { address, state }),
    };
  });
}
