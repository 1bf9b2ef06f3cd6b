import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { digits, median } from '../bench/measures.js';
import { describeMachine, writeBlock } from '../bench/page.js';
import { say } from '../bench/progress.js';
import { table } from '../bench/tables.js';
import { Cluster } from '../../test/upstream/cluster.js';
import { runCommand, wholeNumber } from '../../test/upstream/command.js';
import { buildTwin } from '../../test/upstream/contenders.js';
import { RecordingCloud } from '../../test/upstream/recording-cloud.js';
import { Soak } from './soak.js';

const HELP = `Usage: npm run soak -- [options]

  --minutes=N  how long the churn lasts; default 15
  --seed=N     for the changes and the cloud's failures; default random. Timing still differs between runs.
  --write      if it passes, put the result into docs/performance.md`;

const DEFAULT_MINUTES = 15;
/** A shorter run ends while code is still being compiled and bounded caches are still filling. */
const MINUTES_TO_JUDGE_GROWTH = 10;
const ALLOWED_GROWTH = { heapBytes: 1e6, descriptors: 20 };

/** The medians of the third and the last quarter of the run. The first half is for warming up. */
function trend({ samples }: Soak, key: keyof typeof ALLOWED_GROWTH): [before: number, after: number] {
  const quarter = (index: number) =>
    median(
      samples
        .slice((samples.length * index) / 4, (samples.length * (index + 1)) / 4)
        .map((sample) => sample[key]),
    );
  return [quarter(2), quarter(3)];
}

function report(soak: Soak, minutes: number, seed: number): string {
  const { churn, clouds, machines, counts } = soak;
  const total = (amounts: number[]) => digits(amounts.reduce((sum, amount) => sum + amount));
  const calls = clouds.flatMap(({ cloud }) => [cloud.totalCalls, ...Object.values(cloud.machines.counts)]);
  const failures = [...clouds, ...machines].map((part) => part.failures);
  const { joined, terminated, leftRunning } = churn.fleet.counts;
  const heap = trend(soak, 'heapBytes').map((bytes) => `${(bytes / 1e6).toFixed(1)} MB`);
  return table(
    ['Soak', `${minutes} minutes, seed ${seed}`],
    [
      ['Machine', `${describeMachine()}, Node ${process.versions.node}`],
      ['Changes to Services and Nodes', digits(churn.steps)],
      [
        'Nodes',
        `${digits(joined)} joined, ${digits(terminated)} went with their machines, ${leftRunning} without`,
      ],
      ['Cloud calls', `${total(calls)}, of which ${total(failures)} failed`],
      ['Live machines that a look-up denied', total(machines.map(({ lies }) => lies))],
      [
        'Leaders ended',
        `${counts.SIGKILL} by SIGKILL, ${counts.SIGTERM} by SIGTERM, ${counts.lostLeases} by a lost Lease`,
      ],
      ['API server restarts', digits(counts.apiServerRestarts)],
      ['Restores of etcd', digits(counts.restores)],
      ['Spells of a blind cloud', digits(counts.blindSpells)],
      ['Audits passed', digits(counts.audits)],
      ['Heap, third and last quarter', heap.join(', ')],
      [
        'Open descriptors, third and last quarter',
        trend(soak, 'descriptors')
          .map((count) => digits(count))
          .join(', '),
      ],
      ['Faults', digits(soak.faults.length)],
    ],
  );
}

await runCommand('soak', async () => {
  const { values } = parseArgs({
    options: {
      minutes: { type: 'string' },
      seed: { type: 'string' },
      write: { type: 'boolean' },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) {
    console.log(HELP);
    return 0;
  }
  const minutes = wholeNumber('minutes', values.minutes, 24 * 60) ?? DEFAULT_MINUTES;
  const seed = wholeNumber('seed', values.seed, 1e9) ?? randomInt(1, 1e6);
  if (values.write && minutes < DEFAULT_MINUTES)
    throw new Error(`--write needs ${DEFAULT_MINUTES} minutes or more`);
  if (process.platform !== 'linux') throw new Error('it counts open descriptors in /proc, so it needs Linux');

  say(`building, for ${minutes} minutes with seed ${seed}`);
  const [twin, cluster] = await Promise.all([buildTwin(), Cluster.start()]);
  const clouds = { pair: await RecordingCloud.start(), veteran: await RecordingCloud.start() };
  const logDirectory = mkdtempSync(join(tmpdir(), 'kube-ccm-soak-logs-'));
  say(`the managers log to ${logDirectory}, which stays unless the soak passes`);
  const soak = new Soak({ twin, cluster, clouds, seed, logDirectory });
  await soak.run(minutes * 60_000).catch((error: Error) => soak.faults.push(error.message));
  await soak.stop();
  await cluster.stop();

  if (minutes < MINUTES_TO_JUDGE_GROWTH)
    say(`growth is judged only from ${MINUTES_TO_JUDGE_GROWTH} minutes up`);
  else {
    for (const key of ['heapBytes', 'descriptors'] as const) {
      const [before, after] = trend(soak, key);
      if (after - before > ALLOWED_GROWTH[key])
        soak.faults.push(`not flat: ${key} grew from ${before} to ${after}`);
    }
  }
  const result = report(soak, minutes, seed);
  console.log(`\n${result}\n\n${soak.faults.length > 0 ? `Failed:\n${soak.faults.join('\n')}` : 'Passed.'}`);
  if (soak.faults.length > 0) return 1;
  if (values.write) writeBlock('soak', result);
  rmSync(logDirectory, { recursive: true });
  return 0;
});
