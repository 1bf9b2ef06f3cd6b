import type { Logger } from '../../../index.js';
import { bindProblem } from '../addresses/bind-probe.js';
import type { Balancer, Balancers } from '../config/balancer.js';
import { listenersOf, render, socketOf, type Rendering } from '../config/render.js';
import type { Config } from '../config/settings.js';
import { assignSlots, withSpares, type Slots } from '../config/slots.js';
import { readRendered } from '../formats.js';
import type { Metrics } from '../metrics.js';
import type { HaproxyProcess, ProcessState } from '../process/haproxy-process.js';
import { poll } from '../process/poll.js';
import { RefusedError } from '../process/transitions.js';
import { CannotWriteError } from '../state/files.js';
import { hold } from '../state/held-names.js';
import type { Changes, Failures } from './change-queue.js';
import { LoadAttempt } from './load-attempt.js';

/** The manager that has the turn may be paused, so another goes ahead after this long. */
const TURN_TIMEOUT_MS = 15_000;

export interface LoaderParts {
  readonly config: Config;
  readonly haproxy: HaproxyProcess;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Rejects if this manager may not touch HAProxy now. */
  readonly assertInCharge: () => Promise<void>;
  readonly record: (balancers: Iterable<Balancer>) => Promise<void>;
  /** HAProxy had to be loaded without this Service, which had done nothing to ask for that. */
  readonly onLeftOut: (uid: string) => void;
}

/** Makes HAProxy and the state directory hold every balancer, and knows which they hold. */
export class Loader {
  private recorded: Map<string, Balancer>;
  private leftOut: ReadonlySet<string> = new Set();
  /** Of the configuration that holds `recorded`. Undefined while HAProxy is not known to run one. */
  private loadedId: string | undefined;
  private slots: Slots | undefined;
  private writeError: Error | undefined;

  constructor(
    private readonly parts: LoaderParts,
    stored: Balancers,
  ) {
    this.recorded = new Map(stored);
  }

  get balancers(): Balancers {
    return this.recorded;
  }

  get isLoaded(): boolean {
    return this.loadedId !== undefined;
  }

  /** Why the disk is behind what HAProxy runs, if it is. */
  get unsavedBecause(): Error | undefined {
    return this.writeError;
  }

  isLeftOut(uid: string): boolean {
    return this.leftOut.has(uid);
  }

  /** Whether a balancer that was left out could listen by now. */
  async canTakeOneBack(): Promise<boolean> {
    for (const uid of this.leftOut) {
      const balancer = this.recorded.get(uid);
      if (balancer && !(await bindProblem(listenersOf(balancer)))) return true;
    }
    return false;
  }

  assertInCharge(): Promise<void> {
    return this.parts.assertInCharge();
  }

  async stillRuns(): Promise<boolean> {
    return this.isLoaded && (await this.parts.haproxy.sockets.runningId()) === this.loadedId;
  }

  /** For a balancer whose record was lost. Only before the first `apply`. */
  restore(balancer: Balancer): void {
    this.recorded.set(balancer.uid, balancer);
  }

  /** Rejects if no change was made. One call at a time, and the managers of one host take turns too. */
  async apply(changes: Changes): Promise<Failures> {
    const attempt = new LoadAttempt(this.recorded, changes);
    const endTurn = await poll(TURN_TIMEOUT_MS, () => hold(this.parts.config.stateDirectory));
    try {
      await this.assertInCharge();
      ({ id: this.loadedId, slots: this.slots } = await this.loadWhatCanBe(attempt));
    } catch (error) {
      this.loadedId = undefined;
      throw error;
    } finally {
      endTurn?.();
    }
    const surprised = [...attempt.leftOut].filter((uid) => !this.leftOut.has(uid) && !changes.has(uid));
    [this.recorded, this.leftOut] = [attempt.balancers, attempt.leftOut];
    surprised.forEach(this.parts.onLeftOut);
    return attempt.failures;
  }

  private async loadWhatCanBe(attempt: LoadAttempt): Promise<Rendering> {
    const { haproxy } = this.parts;
    for (;;) {
      const state = await haproxy.settle();
      await this.failUnbindable(attempt, state);
      attempt.failDuplicateListeners();
      try {
        return await this.load(attempt, state);
      } catch (error) {
        if (error instanceof RefusedError && failBlamed(attempt, error)) continue;
        if (!(error instanceof CannotWriteError)) throw error;
        if (state === 'stopped' && (await haproxy.readConfig())) {
          await this.counted('start', () => haproxy.start());
        } else if (!this.keepLeftOut(attempt, error) && !attempt.failChanges(error)) throw error;
      }
    }
  }

  /** Taking a Service back in needs a write too. False if none was about to be. */
  private keepLeftOut(attempt: LoadAttempt, error: Error): boolean {
    const returning = attempt.served.filter(({ uid }) => this.leftOut.has(uid));
    for (const { uid } of returning) attempt.fail(uid, error);
    return returning.length > 0;
  }

  private async failUnbindable(attempt: LoadAttempt, state: ProcessState): Promise<void> {
    // HAProxy cannot say which ports are its own, and would look like another program.
    if (state === 'unreachable') return;
    const frontends = state === 'running' ? await this.parts.haproxy.sockets.statistics('frontend') : [];
    const listening = new Set([...frontends].map(([name]) => socketOf(name)));
    // Two probes of one socket would get in each other's way.
    attempt.failDuplicateListeners();
    const probe = async (balancer: Balancer | undefined): Promise<void> => {
      if (balancer === undefined || attempt.leftOut.has(balancer.uid)) return;
      const problem = await bindProblem(
        listenersOf(balancer).filter(({ name }) => !listening.has(socketOf(name))),
      );
      if (problem === undefined) return;
      attempt.failToBind(balancer.uid, problem);
      await probe(attempt.balancers.get(balancer.uid));
    };
    await Promise.all(attempt.served.map(probe));
  }

  private async load(attempt: LoadAttempt, state: ProcessState): Promise<Rendering> {
    const { haproxy, record, log } = this.parts;
    const runningId = state === 'running' ? await haproxy.sockets.runningId() : undefined;
    const rendering = await this.render(attempt.served, runningId);
    if (rendering.id === runningId) {
      await this.trySaving(attempt, rendering);
      if (await haproxy.setServers(rendering)) return rendering;
      log.warn('HAProxy did not take a change of nodes while it runs; reloading it');
    }
    // The record goes first, so that after a crash it holds whatever HAProxy may be running.
    await record(attempt.balancers.values());
    await this.counted(state === 'stopped' ? 'start' : 'reload', () => haproxy.load(rendering, state));
    this.writeError = undefined;
    return rendering;
  }

  /** Keeps the number of slots if that saves a reload, or a write. */
  private async render(served: readonly Balancer[], runningId: string | undefined): Promise<Rendering> {
    const { haproxy, config } = this.parts;
    const onDisk = this.slots && runningId ? undefined : readRendered(await haproxy.readConfig());
    const slots = assignSlots(this.slots ?? onDisk?.slots ?? [], served);
    const rendering = render(served, slots, config);
    return rendering.id === (runningId ?? onDisk?.id) ? rendering : render(served, withSpares(slots), config);
  }

  /** Nodes change without a write, so a disk that takes none does not hold them up. */
  private async trySaving({ balancers }: LoadAttempt, { text }: Rendering): Promise<void> {
    try {
      await this.parts.record(balancers.values());
      await this.parts.haproxy.writeConfig(text);
      this.writeError = undefined;
    } catch (error) {
      if (!(error instanceof CannotWriteError)) throw error;
      if (!this.writeError) this.parts.log.error({ err: error }, 'cannot save what HAProxy runs');
      this.writeError = error;
    }
  }

  private async counted(kind: 'start' | 'reload', load: () => Promise<void>): Promise<void> {
    const { metrics, log } = this.parts;
    await load().catch((error: unknown) => {
      metrics.countLoad(kind, 'error');
      throw error;
    });
    metrics.countLoad(kind, 'success');
    log.info(`${kind}ed HAProxy`);
  }
}

/** Another program can take a port between the probe and the load. HAProxy's alert then names the listener. */
function failBlamed(attempt: LoadAttempt, { alerts }: RefusedError): boolean {
  const blamed = attempt.served.flatMap((balancer) => {
    const names = listenersOf(balancer).map(({ name }) => new RegExp(` ${name}\\b`));
    const own = alerts.filter((alert) => names.some((name) => name.test(alert)));
    return own.length > 0 ? [{ uid: balancer.uid, own }] : [];
  });
  for (const { uid, own } of blamed) attempt.fail(uid, new RefusedError(own));
  return blamed.length > 0;
}
