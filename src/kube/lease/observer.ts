import { type Clock, sleep } from '../../util/clock.js';
import type { Log } from '../../util/log.js';
import { hasStatus } from '../api.js';
import type { Lease, LeaseRecord } from './record.js';
import type { LeaseSettings } from './settings.js';

const REFUSED_WATCH_PAUSE_MS = 600_000;

/** A standby's view of a Lease: who holds it, until when, and when to look again. */
export class LeaseObserver {
  private holder = '';
  private fingerprint = '';
  private expiresAt = -Infinity;
  private watching = false;
  private nextWatchAt = -Infinity;
  private wake = new AbortController();
  private readonly closed = new AbortController();

  constructor(
    private readonly record: LeaseRecord,
    private readonly settings: LeaseSettings,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly onHolder: (holder: string) => void,
  ) {}

  /**
   * Clocks differ between machines, so the times in a record mean nothing: a Lease expires when it has
   * stayed unchanged for its duration on our own clock.
   */
  see(lease: Lease | undefined): void {
    // The holder of a deleted Lease still works, and will create it again. Its time keeps running.
    if (!lease) return;
    const { holderIdentity = '', leaseDurationSeconds, renewTime, leaseTransitions } = lease.spec ?? {};
    const fingerprint = JSON.stringify([holderIdentity, leaseDurationSeconds, renewTime, leaseTransitions]);
    if (fingerprint === this.fingerprint) return;
    const durationMs = leaseDurationSeconds ? leaseDurationSeconds * 1000 : this.settings.leaseDurationMs;
    this.fingerprint = fingerprint;
    this.expiresAt = holderIdentity === '' ? -Infinity : this.clock.now() + durationMs;
    if (holderIdentity !== '' && holderIdentity !== this.holder) this.onHolder(holderIdentity);
    this.holder = holderIdentity;
  }

  isFreeFor(identity: string): boolean {
    return this.holder === identity || this.clock.now() >= this.expiresAt;
  }

  /** Returns when the Lease is released or expires, or when it is time to read it again. */
  async waitForChance(lease: Lease | undefined, signal: AbortSignal): Promise<void> {
    if (lease) this.keepWatching(lease);
    // Without a watch, only frequent reads can make a hand-over quick.
    const pollMs = this.settings.retryPeriodMs / (this.watching ? 1 : 4);
    const wake = (this.wake = new AbortController());
    const onStop = (): void => wake.abort();
    signal.addEventListener('abort', onStop);
    if (!signal.aborted)
      await sleep(this.clock, Math.min(pollMs, this.expiresAt - this.clock.now()), wake.signal);
    signal.removeEventListener('abort', onStop);
  }

  close(): void {
    this.closed.abort();
  }

  private keepWatching(from: Lease): void {
    if (this.watching || this.clock.now() < this.nextWatchAt) return;
    this.watching = true;
    this.nextWatchAt = this.clock.now() + this.settings.retryPeriodMs;
    const onChange = (lease: Lease | undefined): void => {
      this.see(lease);
      if (this.holder === '') this.wake.abort();
    };
    void this.record
      .watch(from, this.closed.signal, onChange)
      .catch((error: unknown) => {
        if (hasStatus(error, 403)) this.nextWatchAt = this.clock.now() + REFUSED_WATCH_PAUSE_MS;
        this.log.debug({ err: error }, 'Cannot watch the Lease; polling it instead');
      })
      .finally(() => {
        this.watching = false;
        this.wake.abort();
      });
  }
}
