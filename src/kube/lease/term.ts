import type { CancelTimer, Clock } from '../../util/clock.js';

/** One unbroken spell as leader. */
export interface Term {
  /** Aborts when the term is lost. Its reason is an Error that says why. */
  readonly lost: AbortSignal;
  /**
   * Reads the monotonic clock, so it is right even when a paused process has not yet run its timers.
   * When it answers false, `lost` has aborted.
   */
  isHeld(): boolean;
  /** Another leader may have worked since `glance`, so what was listed before this term may be out of date. */
  readonly followsAnother: boolean;
}

/** For a replica that has no rivals. */
export function soleTerm(lost: AbortSignal = new AbortController().signal): Term {
  return { lost, isHeld: () => true, followsAnother: false };
}

export class LeaseLostError extends Error {
  override readonly name = 'LeaseLostError';
}

/** A term that ends by itself unless it is extended in time. Once lost, it stays lost. */
export class LeaseTerm implements Term {
  private readonly loss = new AbortController();
  readonly lost: AbortSignal = this.loss.signal;
  private validUntil = Infinity;
  private cancelTimer: CancelTimer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly lease: string,
    readonly followsAnother: boolean,
    private readonly whyExpired: () => string,
  ) {}

  isHeld(): boolean {
    if (this.clock.now() >= this.validUntil) this.lose(this.whyExpired());
    return !this.lost.aborted;
  }

  extend(validUntil: number): void {
    if (!this.isHeld()) return;
    this.validUntil = validUntil;
    this.stopTimer();
    this.cancelTimer = this.clock.after(validUntil - this.clock.now(), () => this.lose(this.whyExpired()));
  }

  lose(cause: string): void {
    this.stopTimer();
    if (!this.lost.aborted) this.loss.abort(new LeaseLostError(`lost the Lease ${this.lease}: ${cause}`));
  }

  stopTimer(): void {
    this.cancelTimer?.();
  }
}
