// Loaded into the twin with --import. On SIGUSR2 it prints what only the process itself can measure.
import { monitorEventLoopDelay } from 'node:perf_hooks';

const RESOLUTION_MS = 10;
const delay = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
delay.enable();

// The histogram holds the time between two ticks of its timer, in nanoseconds.
const lateMs = (interval) => Math.max(0, interval / 1e6 - RESOLUTION_MS);

process.on('SIGUSR2', () => {
  const loop = { loopP99Ms: lateMs(delay.percentile(99)), loopMaxMs: lateMs(delay.max) };
  globalThis.gc();
  process.stdout.write(`probe ${JSON.stringify({ ...loop, heapBytes: process.memoryUsage().heapUsed })}\n`);
});
