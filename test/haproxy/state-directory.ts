import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterCrash, temporaryDirectory, waitFor } from '../support/processes.js';

/** HAProxy outlives its controller by design, so whoever owns the directory must end it. */
export function stateDirectory() {
  const scratch = temporaryDirectory('haproxy');
  const file = (name: string) => join(scratch.path, name);
  const pid = () => Number(readFileSync(file('haproxy.pid'), 'utf8'));
  // A zombie has no command line.
  const isRunning = (id: number) =>
    existsSync(`/proc/${id}`) && readFileSync(`/proc/${id}/cmdline`, 'utf8').includes(scratch.path);
  const callOff = afterCrash('kill "$(cat "$1")"', file('haproxy.pid'));
  async function stopHaproxy() {
    const id = existsSync(file('haproxy.pid')) ? pid() : 0;
    if (!isRunning(id)) return;
    process.kill(id, 'SIGTERM');
    await waitFor(() => !isRunning(id));
  }
  return {
    path: scratch.path,
    file,
    pid,
    stopHaproxy,
    async remove() {
      await stopHaproxy();
      callOff();
      scratch.remove();
    },
  };
}
