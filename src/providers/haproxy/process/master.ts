import type { ChildProcess } from 'node:child_process';
import { mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Config } from '../config/settings.js';
import { strayMembers } from '../formats.js';
import { FILES, writeIfChanged } from '../state/files.js';
import { CommandSockets } from './command-sockets.js';
import { spawnMaster } from './executable.js';
import { HaproxyLog } from './haproxy-log.js';
import { poll } from './poll.js';
import { findHaproxy, identify, isAlive, sendSignal, type HaproxyMember } from './process-table.js';

const KILL_TIMEOUT_MS = 10_000;
const SPARE_DIRECTORY_PREFIX = 'kube-ccm-run-';

/** The one HAProxy master of a state directory. It outlives the manager, which may also find it running. */
export class Master {
  readonly sockets = new CommandSockets(() => this.runDirectory);
  readonly log = new HaproxyLog(() => join(this.runDirectory, FILES.log));
  private known: HaproxyMember | undefined;
  private spareDirectory: string | undefined;

  constructor(private readonly config: Config) {}

  /** Holds the sockets and the log. It is the state directory, unless that took no writes at the start. */
  get runDirectory(): string {
    const given = this.known ? this.known.runDirectory : this.spareDirectory;
    return given?.includes(SPARE_DIRECTORY_PREFIX) ? given : this.config.stateDirectory;
  }

  /** Whether a reload would make its sockets again after they were removed. */
  get canReopenSockets(): boolean {
    return this.known?.runDirectory !== undefined && this.runDirectory === this.config.stateDirectory;
  }

  async isRunning(): Promise<boolean> {
    if (this.known && (await isAlive(this.known))) return true;
    const members = await this.members();
    const masters = members.filter(({ pid, session }) => pid === session);
    this.known = masters[0];
    if (masters.length === 1) return true;
    // The socket also finds a master whose processes are hidden, as from another container.
    const status = await this.sockets.masterStatus();
    const answering = masters.find(({ pid }) => pid === status?.pid);
    if (answering) {
      this.known = answering;
      await this.kill(strayMembers(members, answering.pid));
    }
    return this.known !== undefined || status !== undefined;
  }

  /** Ends whatever is left of an earlier HAProxy first, so that there are never two. */
  async start(): Promise<ChildProcess> {
    await this.stop();
    const runDirectory = await this.writableDirectory();
    const output = await this.log.open();
    try {
      const configPath = await this.configPath();
      const child = await spawnMaster(this.config.executable, {
        configPath,
        runDirectory,
        output: output.fd,
      });
      const { pid = 0 } = child;
      this.known = { pid, session: pid, startTime: (await identify(pid))?.startTime ?? '', runDirectory };
      return child;
    } finally {
      await output.close();
    }
  }

  /** Cuts every connection. */
  async stop(): Promise<void> {
    await this.kill([...(this.known ? [this.known] : []), ...(await this.members())]);
    this.known = undefined;
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    if (this.known) await sendSignal(this.known, signal);
  }

  async killWorkers(pids: readonly number[]): Promise<void> {
    await this.kill((await this.members()).filter(({ pid }) => pids.includes(pid)));
  }

  /** Puts back the pid file and the log, for people. Nothing depends on them, so this never fails. */
  async restoreFiles(): Promise<void> {
    if (!this.known) return;
    const { pid } = this.known;
    await writeIfChanged(join(this.config.stateDirectory, FILES.pid), `${pid}\n`).catch(() => undefined);
    await this.log.linkIfRemoved(pid);
  }

  private async members(): Promise<HaproxyMember[]> {
    return findHaproxy(await this.configPath());
  }

  private async kill(members: readonly HaproxyMember[]): Promise<void> {
    for (const member of members) await sendSignal(member, 'SIGKILL');
    for (const member of members) {
      const ended = await poll(KILL_TIMEOUT_MS, async () => ((await isAlive(member)) ? undefined : true));
      if (!ended) throw new Error(`HAProxy's process ${member.pid} does not end, even after SIGKILL`);
    }
  }

  /** HAProxy does not start without a place for its sockets. */
  private async writableDirectory(): Promise<string> {
    if (this.spareDirectory) await rm(this.spareDirectory, { recursive: true, force: true });
    this.spareDirectory = undefined;
    try {
      // The health that an earlier HAProxy saw is out of date.
      await writeFile(join(this.config.stateDirectory, FILES.health), '1\n');
      return this.config.stateDirectory;
    } catch {
      const makeIn = (parent: string): Promise<string> => mkdtemp(join(parent, SPARE_DIRECTORY_PREFIX));
      return (this.spareDirectory = await makeIn('/dev/shm').catch(() => makeIn(tmpdir())));
    }
  }

  private async configPath(): Promise<string> {
    const { stateDirectory } = this.config;
    return join(await realpath(stateDirectory).catch(() => stateDirectory), FILES.config);
  }
}
