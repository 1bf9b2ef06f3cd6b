import { readdir } from 'node:fs/promises';
import type { Registry } from 'prom-client';
import { Counter, Gauge } from '../../util/commonjs.cjs';

const GAUGES: Record<string, [help: string, read: () => number | Promise<number>]> = {
  process_resident_memory_bytes: ['Resident memory size in bytes.', () => process.memoryUsage.rss()],
  process_start_time_seconds: [
    'When the process started, in Unix seconds.',
    () => performance.timeOrigin / 1000,
  ],
  process_open_fds: [
    'Open file descriptors.',
    () =>
      readdir('/dev/fd').then(
        (entries) => entries.length - 1,
        () => NaN,
      ),
  ],
  nodejs_heap_size_used_bytes: ['JavaScript heap in use, in bytes.', () => process.memoryUsage().heapUsed],
};

/**
 * Measured only when scraped: prom-client's default set wakes the process every 10 ms. An author who
 * has registered that set keeps it.
 */
export function registerProcessMetrics(registry: Registry): void {
  const registers = [registry];
  for (const [name, [help, read]] of Object.entries(GAUGES)) {
    if (registry.getSingleMetric(name)) continue;
    new Gauge({
      name,
      help,
      registers,
      async collect() {
        this.set(await read());
      },
    });
  }
  const name = 'process_cpu_seconds_total';
  if (registry.getSingleMetric(name)) return;
  new Counter({
    name,
    help: 'User and system CPU time spent, in seconds.',
    registers,
    collect() {
      const { user, system } = process.cpuUsage();
      this.reset();
      this.inc((user + system) / 1e6);
    },
  });
}
