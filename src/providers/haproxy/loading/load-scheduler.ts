import { isDeepStrictEqual } from 'node:util';
import { RetryAfterError, unlessAborted } from '../../../index.js';
import { differOnlyInNodes, type Balancer, type Balancers } from '../config/balancer.js';
import { bindProblem } from '../addresses/bind-probe.js';
import { ChangeQueue, type Failures } from './change-queue.js';
import type { Loader } from './loader.js';
import { listenersOf, socketOf } from '../config/render.js';

const BURST_RETRY_MS = 1000;

function newListeners(wanted: Balancer, current: Balancer | undefined): ReturnType<typeof listenersOf> {
  const taken = new Set((current ? listenersOf(current) : []).map(({ name }) => socketOf(name)));
  return listenersOf(wanted).filter(({ name }) => !taken.has(socketOf(name)));
}

/** Turns calls about one Service each into loads of the one configuration that all of them share. */
export class LoadScheduler {
  private readonly queue: ChangeQueue;
  /** Services whose change failed with no call waiting to hear of it. Their next call waits. */
  private readonly failedUnreported = new Set<string>();

  constructor(
    private readonly loader: Loader,
    private readonly resync: (uid: string) => void,
  ) {
    this.queue = new ChangeQueue((changes) => loader.apply(changes));
  }

  get balancers(): Balancers {
    return this.loader.balancers;
  }

  get isBusy(): boolean {
    return this.queue.isBusy;
  }

  isChanging(uid: string): boolean {
    return this.queue.pending(uid) !== undefined;
  }

  /** Starts or reloads HAProxy unless it runs every balancer already. */
  async load(): Promise<void> {
    await this.queue.flush();
  }

  drain(): Promise<void> {
    return this.queue.drain();
  }

  /**
   * Returns once HAProxy runs this balancer, or none for undefined. In a burst a call does not wait,
   * because a batch could then hold no more Services than the controller syncs at a time.
   */
  async set(uid: string, wanted: Balancer | undefined, signal: AbortSignal): Promise<void> {
    const current = this.balancers.get(uid);
    const pending = this.queue.pending(uid);
    const mustWait = this.failedUnreported.delete(uid) || this.loader.isLeftOut(uid);
    if (!pending && !mustWait && isDeepStrictEqual(current, wanted) && (await this.isUp())) return;
    if (!pending && wanted) {
      const problem = await bindProblem(newListeners(wanted, current));
      if (problem) {
        // The other program may be our HAProxy, in the hands of another manager.
        await this.loader.assertInCharge();
        throw problem;
      }
    }
    signal.throwIfAborted();

    const onlyNodes = differOnlyInNodes(current, wanted);
    const isQueued = pending && isDeepStrictEqual(pending.balancer, wanted);
    const done = isQueued ? pending.done : this.queue.add(uid, wanted, !onlyNodes);
    if (mustWait || !this.queue.inBurst) {
      const failure = (await unlessAborted(done, signal)).get(uid);
      if (failure) throw failure;
      return;
    }
    if (done !== pending?.done) void this.reportLater(uid, done);
    // A Service that is in service stays ready while its nodes catch up.
    if (onlyNodes) return;
    throw new RetryAfterError('waiting for the next reload of HAProxy', { afterMs: BURST_RETRY_MS });
  }

  /** Gives these nodes to the balancer that the Service has, or is about to have. Creates none. */
  async setNodes(uid: string, nodes: Balancer['nodes'], signal: AbortSignal): Promise<void> {
    const pending = this.queue.pending(uid);
    const balancer = pending ? pending.balancer : this.balancers.get(uid);
    if (balancer === undefined) return;
    const wanted = { ...balancer, nodes };
    if (differOnlyInNodes(this.balancers.get(uid), wanted)) {
      const wasLeftOut = this.loader.isLeftOut(uid);
      return this.set(uid, wanted, signal).catch((error: unknown) => {
        // Its ensure tells why it is left out. A failure here would only hold up the next change of nodes.
        if (!wasLeftOut || !isDeepStrictEqual(this.balancers.get(uid), wanted)) throw error;
      });
    }
    // The change that waits may yet fail, and the nodes must then reach the balancer that stays.
    await unlessAborted(Promise.resolve(pending?.done), signal).catch(() => signal.throwIfAborted());
    return this.setNodes(uid, nodes, signal);
  }

  /** A batch under way checks on HAProxy itself, and would make it look absent for a moment. */
  private async isUp(): Promise<boolean> {
    return this.queue.isBusy ? this.loader.isLoaded : this.loader.stillRuns();
  }

  private async reportLater(uid: string, done: Promise<Failures>): Promise<void> {
    const failures = await done.catch(() => undefined);
    if (failures && !failures.has(uid)) return;
    this.failedUnreported.add(uid);
    this.resync(uid);
  }
}
