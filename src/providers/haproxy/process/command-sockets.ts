import { connect } from 'node:net';
import { join } from 'node:path';
import { canonicalIP } from '../../../index.js';
import type { ServerState, ServerStates } from '../config/server-commands.js';
import { exists, FILES } from '../state/files.js';

const ANSWER_TIMEOUT_MS = 5000;
const SECOND_OPINION_TIMEOUT_MS = 2000;
// A line must fit HAProxy's buffer of 16 kB.
const COMMANDS_PER_LINE = 50;
const SERVER_COLUMNS = { backend: 1, server: 3, address: 4, adminState: 6, checkResult: 11 };
const FORCED_MAINTENANCE = 0x01;
const PROXY_KINDS = { frontend: 1, backend: 2 };

export interface MasterStatus {
  readonly pid: number;
  readonly reloads: number;
  /** Since the last reload that succeeded. */
  readonly failedReloads: number;
  readonly workers: readonly number[];
  /** Those that only finish their connections, oldest first. */
  readonly oldWorkers: readonly number[];
}

/** A row of `show stat`, by the names of its columns. */
export type ProxyStatistics = Readonly<Record<string, string | undefined>>;

function ask(path: string, command: string, timeoutMs = ANSWER_TIMEOUT_MS): Promise<string> {
  return new Promise((resolve, reject) => {
    let answer = '';
    const socket = connect(path).setEncoding('utf8').setTimeout(timeoutMs);
    socket.on('timeout', () => socket.destroy(new Error(`HAProxy does not answer on ${path}`)));
    socket.on('data', (chunk: string) => (answer += chunk));
    socket.on('error', reject);
    socket.on('close', () => resolve(answer));
    socket.end(`${command}\n`);
  });
}

function workersIn(listing = ''): number[] {
  return [...listing.matchAll(/^(\d+)\s+worker\s+(\d+)/gm)]
    .sort((a, b) => Number(b[2]) - Number(a[2]))
    .map(([, pid]) => Number(pid));
}

function parseStatistics(answer: string): Map<string, ProxyStatistics> {
  const [columns = [], ...rows] = answer
    .trim()
    .split('\n')
    .map((row) => row.split(',', 20));
  return new Map(
    rows.map((row) => [row[0] ?? '', Object.fromEntries(columns.map((name, index) => [name, row[index]]))]),
  );
}

function parseServer(line: string): [string, ServerState] {
  const values = line.split(' ');
  const column = (name: keyof typeof SERVER_COLUMNS): string => values[SERVER_COLUMNS[name]] ?? '';
  const isDisabled = (Number(column('adminState')) & FORCED_MAINTENANCE) !== 0;
  const shown = column('address');
  // Only IPv6 has several spellings, and there may be a hundred thousand rows.
  const address = shown.includes(':') ? canonicalIP(shown) : shown;
  return [
    `${column('backend')}/${column('server')}`,
    { address: isDisabled ? undefined : address, wasChecked: column('checkResult') !== '0', line },
  ];
}

/** HAProxy's two command sockets. Both refuse or reset connections for a moment during a reload. */
export class CommandSockets {
  constructor(private readonly directory: () => string) {}

  async exist(): Promise<boolean> {
    return (await exists(this.path('masterSocket'))) && exists(this.path('adminSocket'));
  }

  /** Undefined while the master does not answer. */
  async masterStatus(): Promise<MasterStatus | undefined> {
    const answer = await this.askMaster('show proc').catch(() => '');
    const [, pid, reloads, failures] = /^(\d+)\s+master\s+(\d+)\s+\[failed:\s*(\d+)\]/m.exec(answer) ?? [];
    if (pid === undefined) return undefined;
    const [current, old] = answer.split('# old workers');
    return {
      pid: Number(pid),
      reloads: Number(reloads),
      failedReloads: Number(failures),
      workers: workersIn(current),
      oldWorkers: workersIn(old),
    };
  }

  /** False if it was turned down: from 3.1 a master answers while a worker loads, and takes no second reload. */
  async requestReload(): Promise<boolean> {
    return !/another reload/i.test(await this.askMaster('reload').catch(() => ''));
  }

  /** Whether this worker has been told to give up its listeners. */
  async isStopping(worker: number): Promise<boolean> {
    return /^Stopping: 1$/m.test(await this.askMaster(`@!${worker} show info`).catch(() => ''));
  }

  /** The master has a line of its own to the worker. */
  async workerAnswersMaster(): Promise<boolean> {
    const answer = ask(this.path('masterSocket'), '@1 show info', SECOND_OPINION_TIMEOUT_MS);
    return /^Pid: /m.test(await answer.catch(() => ''));
  }

  /** The id of the configuration that the newest worker runs. Undefined while none answers. */
  async runningId(): Promise<string | undefined> {
    const answer = await this.askWorker('show info').catch(() => '');
    return /^description: (\w+)$/m.exec(answer)?.[1];
  }

  /** By the name of each proxy of that kind. */
  async statistics(kind: keyof typeof PROXY_KINDS): Promise<Map<string, ProxyStatistics>> {
    const answer = await this.askWorker(`show stat -1 ${PROXY_KINDS[kind]} -1`);
    if (!answer.startsWith('#')) throw new Error(`HAProxy did not list its ${kind}s`);
    return parseStatistics(answer);
  }

  /** The open connections of any worker, by listener. Empty if it does not answer. */
  async connectionsOf(worker: number): Promise<Map<string, number>> {
    const answer = await this.askMaster(`@!${worker} show stat -1 ${PROXY_KINDS.frontend} -1`).catch(
      () => '',
    );
    const counts = [...parseStatistics(answer)].map(([name, { scur }]) => [name, Number(scur)] as const);
    return new Map(counts.filter(([, count]) => count > 0));
  }

  /** Those of the named backends, or of all. */
  async servers(backends: readonly string[] = ['']): Promise<ServerStates> {
    const answer = await this.run(backends.map((name) => `show servers state ${name}`));
    return new Map(answer.match(/^\d+ .+$/gm)?.map(parseServer));
  }

  async run(commands: readonly string[]): Promise<string> {
    let answers = '';
    for (let start = 0; start < commands.length; start += COMMANDS_PER_LINE) {
      answers += await this.askWorker(commands.slice(start, start + COMMANDS_PER_LINE).join(';'));
    }
    return answers;
  }

  private askMaster(command: string): Promise<string> {
    return ask(this.path('masterSocket'), command);
  }

  private askWorker(command: string): Promise<string> {
    return ask(this.path('adminSocket'), command);
  }

  private path(file: keyof typeof FILES): string {
    return join(this.directory(), FILES[file]);
  }
}
