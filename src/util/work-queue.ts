import type { Clock } from './clock.js';

/** Most pressing first. */
const PRIORITIES = ['high', 'normal', 'low'] as const;
export type Priority = (typeof PRIORITIES)[number];

/**
 * A lane that has been passed over this often goes next. Lanes age by turns, because aging by time would let
 * a long backlog outrank all new work.
 */
const MAX_TURNS_MISSED = 8;

export interface Turn {
  readonly waitedMs: number;
  /** Lets another key have the worker. This key stays locked until its work ends. */
  readonly freeSlot: () => void;
}

export interface WorkQueueOptions {
  readonly concurrency: number;
  /** A lower limit that changes. Call `dispatchSoon` when it rises. */
  readonly capacity?: () => number;
  readonly clock: Clock;
  /** Must not reject. */
  work(key: string, turn: Turn): Promise<void>;
  /** The key is unlocked. */
  done(key: string): void;
}

interface Lane {
  /** Keys in order of arrival, each with the time at which it came. */
  readonly waiting: Map<string, number>;
  turnsMissed: number;
  slots: number;
}

/** Runs keys by priority, a limited number at a time, and never one key twice at once. */
export class WorkQueue {
  private readonly lanes = PRIORITIES.map((): Lane => ({ waiting: new Map(), turnsMissed: 0, slots: 0 }));
  private readonly locked = new Map<string, { readonly since: number; readonly finished: Promise<void> }>();
  private slots = 0;
  private closed = false;
  private dispatchIsDue = false;

  constructor(private readonly options: WorkQueueOptions) {}

  get depth(): number {
    return this.lanes.reduce((sum, lane) => sum + lane.waiting.size, 0);
  }

  /** The keys at work, and for how long. */
  running(): { key: string; elapsedMs: number }[] {
    const now = this.options.clock.now();
    return [...this.locked].map(([key, { since }]) => ({ key, elapsedMs: now - since }));
  }

  isQueued(key: string): boolean {
    return this.lanes.some((lane) => lane.waiting.has(key));
  }

  isLocked(key: string): boolean {
    return this.locked.has(key);
  }

  /**
   * A waiting key keeps its place unless this priority is higher. A locked key is refused: ask again in
   * `done`. Answers whether the key was newly queued.
   */
  add(key: string, priority: Priority): boolean {
    if (this.closed || this.locked.has(key)) return false;
    const rank = PRIORITIES.indexOf(priority);
    const held = this.lanes.findIndex((lane) => lane.waiting.has(key));
    if (held !== -1 && held <= rank) return false;
    const since = this.lanes[held]?.waiting.get(key) ?? this.options.clock.now();
    this.lanes[held]?.waiting.delete(key);
    this.lanes[rank]?.waiting.set(key, since);
    this.dispatchSoon();
    return held === -1;
  }

  /** Drops what waits, and resolves when what runs has finished. */
  async close(): Promise<void> {
    this.closed = true;
    for (const lane of this.lanes) lane.waiting.clear();
    await Promise.all([...this.locked.values()].map(({ finished }) => finished));
  }

  /** Deferred, so that keys added together start in order of priority. */
  dispatchSoon(): void {
    if (this.dispatchIsDue) return;
    this.dispatchIsDue = true;
    queueMicrotask(() => {
      this.dispatchIsDue = false;
      for (let lane = this.nextLane(); lane; lane = this.nextLane()) this.start(lane);
    });
  }

  private nextLane(): Lane | undefined {
    const { concurrency, capacity } = this.options;
    if (this.slots >= Math.min(concurrency, capacity?.() ?? Infinity)) return undefined;
    // The lowest lane leaves one worker free, so that slow background work never makes a user wait.
    const hasRoom = (lane: Lane): boolean =>
      lane !== this.lanes.at(-1) || lane.slots < Math.max(concurrency - 1, 1);
    const ready = this.lanes.filter((lane) => lane.waiting.size > 0 && hasRoom(lane));
    const chosen = ready.find((lane) => lane.turnsMissed >= MAX_TURNS_MISSED) ?? ready[0];
    for (const lane of ready) lane.turnsMissed = lane === chosen ? 0 : lane.turnsMissed + 1;
    return chosen;
  }

  private start(lane: Lane): void {
    const [key, queuedAt] = lane.waiting.entries().next().value as [string, number];
    lane.waiting.delete(key);
    lane.slots++;
    this.slots++;
    let holdsSlot = true;
    const freeSlot = (): void => {
      if (!holdsSlot) return;
      holdsSlot = false;
      lane.slots--;
      this.slots--;
      this.dispatchSoon();
    };
    const since = this.options.clock.now();
    const finished = Promise.resolve()
      .then(() => this.options.work(key, { waitedMs: since - queuedAt, freeSlot }))
      .finally(() => {
        this.locked.delete(key);
        freeSlot();
        this.options.done(key);
      });
    this.locked.set(key, { since, finished });
  }
}
