import { freePort as freePortIn } from '../../src/testing/control-plane/processes.js';

export * from '../../src/testing/control-plane/processes.js';

const PORTS_PER_WORKER = 2000;

/** Each worker has a range of its own, because a port looks free until its test has bound it. */
export function freePort(host?: string): Promise<number> {
  const worker = Number(process.env.VITEST_POOL_ID ?? 0);
  return freePortIn(host, 11_000 + worker * PORTS_PER_WORKER, PORTS_PER_WORKER);
}
