import type { CancelTimer, Clock } from './clock.js';

const MAX_GROWTH = 16;

/**
 * Gathers a burst of changes into one window. A window closes after `quietMs` without a change. If the next
 * window opens soon after, that time doubles, until it is longer than the gaps in the burst.
 */
export class SettleWindow {
  private growth = 1;
  private openedAt = 0;
  private touchedAt = 0;
  private closedAt = -Infinity;
  private cancel: CancelTimer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly limits: { readonly quietMs: number; maxOpenMs(): number },
    /** `isQuiet` is false when the window reached its limit while changes kept coming. */
    private readonly onClose: (isQuiet: boolean) => void,
  ) {}

  get isOpen(): boolean {
    return this.cancel !== undefined;
  }

  /** An urgent change that comes alone waits for nothing. */
  touch({ isUrgent = false } = {}): void {
    this.touchedAt = this.clock.now();
    if (this.isOpen) {
      this.growth ||= 1;
      return;
    }
    const followsClosely = this.touchedAt - this.closedAt < this.limits.quietMs * MAX_GROWTH;
    if (followsClosely) this.growth = Math.min((this.growth || 1) * 2, MAX_GROWTH);
    else this.growth = isUrgent ? 0 : 1;
    this.openedAt = this.touchedAt;
    this.cancel = this.clock.after(this.remainingMs(), () => this.check());
  }

  stop(): void {
    this.cancel?.();
    this.cancel = undefined;
  }

  private get quietAt(): number {
    return this.touchedAt + this.limits.quietMs * this.growth;
  }

  private remainingMs(): number {
    return Math.min(this.quietAt, this.openedAt + this.limits.maxOpenMs()) - this.clock.now();
  }

  private check(): void {
    const remainingMs = this.remainingMs();
    if (remainingMs > 0) {
      this.cancel = this.clock.after(remainingMs, () => this.check());
      return;
    }
    this.cancel = undefined;
    this.closedAt = this.clock.now();
    this.onClose(this.closedAt >= this.quietAt);
  }
}
