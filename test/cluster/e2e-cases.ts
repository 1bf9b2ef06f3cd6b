import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1Service } from '@kubernetes/client-node';
import type { ControlPlane } from '../support/control-plane.js';
import { run, type RunningProcess, startProcess, temporaryDirectory } from '../support/processes.js';
import { goPrograms } from './go-programs.js';
import { logTo } from './logs.js';
import { NODES } from './network.js';

const SUITE = '\\[sig-network\\] LoadBalancers';
const CLEAN_UP_MS = 60_000;

/** One test in Ginkgo's JSON report. */
interface Spec {
  LeafNodeType: string;
  LeafNodeText: string;
  State: string;
  Failure?: { Message: string };
}

export interface Outcome {
  /** `passed`, `skipped`, `failed`, `cut off`, or another of Ginkgo's states. */
  readonly state: string;
  readonly reason?: string;
}

function readSpecs(report: string): Spec[] {
  const [suite] = JSON.parse(readFileSync(report, 'utf8')) as [{ SpecReports: Spec[] }];
  return suite.SpecReports.filter(({ LeafNodeType }) => LeafNodeType === 'It');
}

/** Without tags such as `[Slow]`. */
const nameOf = ({ LeafNodeText }: Spec): string => LeafNodeText.replace(/ \[.*/, '');

/** The names of the tests that match, with the longest tests first. */
export async function listCases(focus: RegExp): Promise<string[]> {
  const { path, remove } = temporaryDirectory('cases');
  const report = join(path, 'report.json');
  await run(join(await goPrograms(), 'e2e.test'), [
    '--kubeconfig=/dev/null',
    '--ginkgo.dry-run',
    `--ginkgo.focus=${SUITE}`,
    `--ginkgo.json-report=${report}`,
  ]);
  const specs = readSpecs(report).filter(({ State }) => State === 'passed');
  remove();
  const names = specs.map(nameOf).filter((name) => focus.test(name));
  const isLong = (name: string) => Number(name.includes('rolling update'));
  return names.sort((a, b) => isLong(b) - isLong(a) || a.localeCompare(b));
}

/** Why the manager refuses a Service of this test, for which the test would wait 15 minutes. */
async function refusal(plane: ControlPlane, test: RunningProcess): Promise<string | undefined> {
  const [namespace] = /\b(loadbalancers|esipp)-\d+\b/.exec(test.output()) ?? [];
  if (!namespace) return undefined;
  const services: V1Service[] = (await plane.request('GET', `/api/v1/namespaces/${namespace}/services`))
    .items;
  const conditions = services.flatMap(({ status }) => status?.conditions ?? []);
  return conditions.find(({ reason }) => reason === 'Invalid')?.message;
}

export interface CaseOptions {
  readonly plane: ControlPlane;
  /** From addClient. */
  readonly client: readonly string[];
  readonly minutes: number;
}

/** Runs one test, as a process of its own on the client's host. */
export async function runCase(name: string, { plane, client, minutes }: CaseOptions): Promise<Outcome> {
  const home = temporaryDirectory('case').path;
  const report = join(home, 'report.json');
  const flags = [
    `--kubeconfig=${plane.kubeconfig}`,
    '--provider=skeleton',
    `--num-nodes=${NODES.length}`,
    '--dump-logs-on-failure=false',
    `--ginkgo.focus=${SUITE}.* ${name}( \\[|$)`,
    `--ginkgo.json-report=${report}`,
    '--ginkgo.no-color',
    '--ginkgo.silence-skips',
    '--ginkgo.v',
  ];
  // An empty environment, so that no proxy setting applies.
  const environment = ['env', '-i', `HOME=${home}`, `PATH=${dirname(plane.binaries.kubectl)}:/usr/bin:/bin`];
  const program = join(await goPrograms(), 'e2e.test');
  const test = startProcess('nsenter', [...client, ...environment, program, ...flags], {
    onOutput: logTo(name.replace(/\W+/g, '-')),
  });

  const deadline = Date.now() + minutes * 60_000;
  while (test.isRunning()) {
    await Promise.race([test.exited, new Promise((resolve) => setTimeout(resolve, 5000))]);
    const reason = Date.now() > deadline ? `it ran for ${minutes} minutes` : await refusal(plane, test);
    if (reason && test.isRunning()) {
      await test.stop('SIGINT', CLEAN_UP_MS);
      return { state: 'cut off', reason };
    }
  }
  const { State, Failure } = readSpecs(report).find(
    (spec) => nameOf(spec) === name && (spec.State !== 'skipped' || spec.Failure),
  )!;
  return { state: State, reason: Failure?.Message.split('\n', 1)[0]!.slice(0, 200) };
}
