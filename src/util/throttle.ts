import type { CancelTimer, Clock } from './clock.js';

const WIDEN_EVERY_MS = 1000;
const FULLY_OPEN = 1024;

/**
 * Stops all calls to a rate-limited account. After the pause it allows one call at a time, and then more with
 * each answer and each second, so that the backlog does not hit the limit again at once.
 */
export class Throttle {
  /** What the cloud said, while it is paused. */
  reason: string | undefined;
  private pausedUntil = -Infinity;
  private width = Infinity;
  private cancelTimer: CancelTimer | undefined;
  private readonly listeners = { widen: new Set<() => void>(), pause: new Set<() => void>() };

  constructor(private readonly clock: Clock) {}

  /** How many calls may run at a time. */
  get capacity(): number {
    return this.reason === undefined ? this.width : 0;
  }

  get remainingMs(): number {
    return Math.max(this.pausedUntil - this.clock.now(), 0);
  }

  onWiden(listener: () => void): void {
    this.listeners.widen.add(listener);
  }

  onPause(listener: () => void): void {
    this.listeners.pause.add(listener);
  }

  pause(ms: number, reason: string): void {
    this.pausedUntil = Math.max(this.pausedUntil, this.clock.now() + ms);
    const isNews = this.reason === undefined;
    this.reason = reason;
    if (isNews) for (const listener of this.listeners.pause) listener();
    this.stop();
    this.cancelTimer = this.clock.after(this.remainingMs, () => {
      this.reason = undefined;
      this.keepWidening(1);
    });
  }

  /** A call has ended without being throttled. */
  passed(): void {
    if (this.reason === undefined && this.width !== Infinity) this.widenTo(this.width + 1);
  }

  stop(): void {
    this.cancelTimer?.();
  }

  private keepWidening(width: number): void {
    this.widenTo(width);
    if (this.width !== Infinity)
      this.cancelTimer = this.clock.after(WIDEN_EVERY_MS, () => this.keepWidening(this.width * 2));
  }

  private widenTo(width: number): void {
    this.width = width >= FULLY_OPEN ? Infinity : width;
    for (const listener of this.listeners.widen) listener();
  }
}
