import { join } from 'node:path';
import type { Logger } from '../../../index.js';
import { withoutAdminSocket, type Rendering } from '../config/render.js';
import { keptChecks, serverCommands, type ServerState } from '../config/server-commands.js';
import type { Config } from '../config/settings.js';
import { FILES, readIfPresent, writeIfChanged } from '../state/files.js';
import type { CommandSockets, MasterStatus } from './command-sockets.js';
import { Master } from './master.js';
import { type Cuts, limitOldWorkers } from './old-workers.js';
import { poll } from './poll.js';
import { LOAD_TIMEOUT_MS, RefusedError, reload, reloadBySignal, start } from './transitions.js';

/** Together with the checks before and after this wait, a hung worker is replaced after about 23 s. */
const WORKER_SILENCE_MS = 8000;
const SOCKETS_MISSING_MS = 1000;
const FIRST_CHECKS_TIMEOUT_MS = 300;

/** An HAProxy is unreachable if it serves, but its sockets were removed or lead nowhere. */
export type ProcessState = 'stopped' | 'running' | 'unreachable';

/** Brings the HAProxy of one state directory to run a configuration. */
export class HaproxyProcess {
  readonly sockets: CommandSockets;
  private readonly master: Master;
  private readonly configPath: string;

  constructor(
    private readonly config: Config,
    private readonly log: Logger,
    private readonly onCut: (cuts: Cuts) => void = () => {},
  ) {
    this.master = new Master(config);
    this.sockets = this.master.sockets;
    this.configPath = join(config.stateDirectory, FILES.config);
  }

  isRunning(): Promise<boolean> {
    return this.master.isRunning();
  }

  /** Waits out a start or reload that is under way, perhaps an earlier manager's. Ends an HAProxy that hangs. */
  async settle(): Promise<ProcessState> {
    if (!(await this.isRunning())) return 'stopped';
    const state = await this.diagnose();
    if (!(await this.isRunning())) return 'stopped';
    if (state !== 'hung') {
      await this.master.restoreFiles();
      return state;
    }
    this.log.error('HAProxy does not answer; replacing it');
    await this.master.stop();
    return 'stopped';
  }

  readConfig(): Promise<string | undefined> {
    return readIfPresent(this.configPath);
  }

  writeConfig(text: string): Promise<void> {
    return writeIfChanged(this.configPath, text);
  }

  /** Starts or reloads HAProxy, and returns once it runs this configuration and no other. */
  async load(rendering: Rendering, state: ProcessState): Promise<void> {
    const previous = await this.readConfig();
    try {
      if (state === 'unreachable' && this.master.canReopenSockets) await this.reopenSockets(rendering);
      else if (state === 'running') await this.reloadWith(rendering, await this.checks(rendering));
      else {
        await this.writeConfig(rendering.text);
        await this.start();
      }
    } catch (error) {
      if (error instanceof RefusedError && previous !== undefined) await this.writeConfig(previous);
      throw error;
    }
    // So that an address is published only once nodes without a pod are out of its rotation.
    await poll(FIRST_CHECKS_TIMEOUT_MS, async () => {
      const checks = await this.checks(rendering).catch(() => undefined);
      return checks?.every(({ wasChecked }) => wasChecked) || undefined;
    });
  }

  /** With the configuration that is on the disk. */
  start(): Promise<void> {
    return start(this.master);
  }

  /** Changes the nodes of an HAProxy that runs this rendering's id. False if it did not take them all. */
  async setServers(rendering: Rendering): Promise<boolean> {
    const commands = serverCommands(await this.sockets.servers(), rendering);
    if (commands.length === 0) return true;
    await this.sockets.run(commands);
    return serverCommands(await this.sockets.servers(), rendering).length === 0;
  }

  /** Gives the number that are left. */
  limitOldWorkers(): Promise<number> {
    return limitOldWorkers(this.master, this.config, this.log, this.onCut);
  }

  async rotateLog(): Promise<void> {
    await this.master.log.rotate();
  }

  private async diagnose(): Promise<'running' | 'unreachable' | 'hung'> {
    const { sockets } = this;
    if (!(await this.whileRunning(SOCKETS_MISSING_MS, () => sockets.exist()))) return 'unreachable';
    if (!(await this.whileRunning(WORKER_SILENCE_MS, () => sockets.runningId()))) {
      return (await sockets.workerAnswersMaster()) ? 'unreachable' : 'hung';
    }
    return (await this.whileRunning(LOAD_TIMEOUT_MS, () => this.wakeMaster())) ? 'running' : 'hung';
  }

  private async checks(rendering: Rendering): Promise<ServerState[]> {
    const backends = rendering.backends.filter(({ isCheck }) => isCheck).map(({ name }) => name);
    return keptChecks(await this.sockets.servers(backends), rendering);
  }

  private async reloadWith({ text, id }: Rendering, checks: readonly ServerState[]): Promise<void> {
    // Without this, every node that is down would count as up until it is checked again.
    const health = ['1', ...checks.filter(({ wasChecked }) => wasChecked).map(({ line }) => line)];
    await writeIfChanged(join(this.master.runDirectory, FILES.health), `${health.join('\n')}\n`);
    await this.writeConfig(text);
    await this.limitOldWorkers();
    await reload(this.master, id);
  }

  /**
   * Each worker inherits the last one's socket, even a lost one. So reload once without the socket, and once
   * with it.
   */
  private async reopenSockets(rendering: Rendering): Promise<void> {
    this.log.warn("HAProxy's sockets are lost; reloading it to get them back");
    await this.writeConfig(withoutAdminSocket(rendering.text));
    await reloadBySignal(this.master);
    await this.reloadWith(rendering, []);
  }

  /** A master that was paused has a worker that still serves, so it is woken rather than replaced. */
  private async wakeMaster(): Promise<MasterStatus | undefined> {
    const status = await this.sockets.masterStatus();
    if (!status) await this.master.signal('SIGCONT');
    return status;
  }

  /** Whether `look` gave something before the time was up or HAProxy ended. */
  private async whileRunning(timeoutMs: number, look: () => Promise<unknown>): Promise<boolean> {
    const outcome = await poll(timeoutMs, async () => {
      if (await look()) return true;
      return (await this.isRunning()) ? undefined : false;
    });
    return outcome ?? false;
  }
}
