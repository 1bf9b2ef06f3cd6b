import { randomBytes } from 'node:crypto';
import { type Clock, sleep } from '../util/clock.js';
import { messageOf, publishable } from '../util/error-text.js';
import type { Log } from '../util/log.js';
import { ApiError, type ApiRequest, EVENTS, hasStatus, type KubeApi, unlessRefused } from './api.js';
import { timestamp } from './stored.js';

export interface ObjectReference {
  readonly apiVersion: string;
  readonly kind: string;
  /** Absent for a Node. Its Events go to the namespace `default`. */
  readonly namespace?: string;
  readonly name: string;
  readonly uid: string;
}

export interface Occurrence {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
  /** Drop it if the same has been recorded before. */
  readonly onlyIfNew?: boolean;
  /** It says that work has begun. Under a backlog it would arrive with the result, so it is left out. */
  readonly isProgress?: boolean;
}

export interface EventRecorderOptions {
  readonly api: Pick<KubeApi, 'request'>;
  readonly component: string;
  readonly clock: Clock;
  readonly log: Log;
  /** Ends all sending. */
  readonly signal: AbortSignal;
  readonly onDrop: () => void;
}

/** One Event object, which stands for all repeats of an occurrence. */
interface Series extends Occurrence {
  readonly object: ObjectReference;
  readonly name: string;
  readonly firstAt: Date;
  lastAt: Date;
  queuedAt: number;
  count: number;
  isStored: boolean;
  failures: number;
}

// A Node's name may take all of the 253 characters that an Event's name has.
const MAX_NAME_STEM = 230;
const MAX_REMEMBERED = 4096;
const MAX_PENDING = 10_000;
const MAX_FAILURES = 3;
const RETRY_MS = 2000;
const MAX_HOLD_MS = 10_000;
const REPEAT_LOG_MS = 60_000;
// These numbers are client-go's.
const BURST = 25;
const REFILL_MS = 300_000;

// Nothing is read from the answer, and protobuf is its cheapest form.
const ignoreAnswer = (): undefined => undefined;

/** Forgets the key that was used longest ago, once there are too many. */
function remember<Value>(map: Map<string, Value>, key: string, value: Value): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > MAX_REMEMBERED) map.delete(map.keys().next().value as string);
}

/** Sends Events in the background and one at a time, so that they take little from the work they report. */
export class EventRecorder {
  private readonly recent = new Map<string, Series>();
  private readonly pending = new Map<string, Series>();
  private readonly namePrefix = randomBytes(2).toString('hex');
  private serial = 0;
  private sending: Promise<void> | undefined;
  private hold: AbortController | undefined;
  private loggedAt = -Infinity;
  /** When each object has its whole burst again. */
  private readonly fullAt = new Map<string, number>();

  constructor(private readonly options: EventRecorderOptions) {}

  /** Never blocks or throws. */
  record(object: ObjectReference, occurrence: Occurrence): void {
    if (occurrence.isProgress && this.hold) return;
    const reason = publishable(messageOf(occurrence.reason)).slice(0, 128);
    const message = publishable(messageOf(occurrence.message));
    const key = `${object.uid} ${occurrence.type} ${reason} ${message}`;
    const known = this.pending.get(key) ?? this.recent.get(key);
    if (known && occurrence.onlyIfNew) return;
    if (this.pending.size >= MAX_PENDING && !this.pending.has(key)) return this.options.onDrop();
    const series = known ?? this.newSeries(object, { type: occurrence.type, reason, message });
    series.count++;
    series.lastAt = this.options.clock.date();
    remember(this.recent, key, series);
    // Its count stays, and shows with the next repeat that is sent.
    if (!this.pending.has(key) && !this.takeAllowance(`${object.uid} ${series.type}`))
      return this.options.onDrop();
    if (!this.pending.has(key)) series.queuedAt = this.options.clock.now();
    this.pending.set(key, series);
    this.sending ??= Promise.resolve().then(() => this.sendAll());
  }

  /** While more pressing requests wait, each Event waits too, for up to ten seconds. */
  holdBack(isHeld: boolean): void {
    if (!isHeld) this.hold?.abort();
    this.hold = isHeld ? (this.hold ?? new AbortController()) : undefined;
  }

  get backlog(): number {
    return this.pending.size + (this.sending ? 1 : 0);
  }

  async flushed(): Promise<void> {
    await this.sending;
  }

  /** Keeps one object from crowding out the Events of others: 25 at once, and then one every five minutes. */
  private takeAllowance(key: string): boolean {
    const now = this.options.clock.now();
    const fullAt = Math.max(this.fullAt.get(key) ?? now, now);
    const isAllowed = fullAt - now <= (BURST - 1) * REFILL_MS;
    remember(this.fullAt, key, isAllowed ? fullAt + REFILL_MS : fullAt);
    return isAllowed;
  }

  private newSeries(object: ObjectReference, occurrence: Occurrence): Series {
    const now = this.options.clock.date();
    // Names sort in order of recording, which timestamps of whole seconds cannot show.
    const serial = (this.serial++ % 0x100000).toString(16).padStart(5, '0');
    const stem = object.name.slice(0, MAX_NAME_STEM).replace(/[.-]+$/, '');
    const name = `${stem}.${now.getTime().toString(16)}${serial}${this.namePrefix}`;
    const { type, reason, message } = occurrence;
    return {
      type,
      reason,
      message,
      object,
      name,
      firstAt: now,
      lastAt: now,
      queuedAt: 0,
      count: 0,
      isStored: false,
      failures: 0,
    };
  }

  private async sendAll(): Promise<void> {
    const { signal, clock, onDrop } = this.options;
    for (const [key, series] of this.pending) {
      const holdMs = series.queuedAt + MAX_HOLD_MS - clock.now();
      if (this.hold && holdMs > 0) await sleep(clock, holdMs, this.hold.signal);
      this.pending.delete(key);
      if (signal.aborted) continue;
      try {
        await this.send(series);
        series.failures = 0;
      } catch (error) {
        if (signal.aborted) continue;
        this.report(error);
        const isFinal = error instanceof ApiError && error.status < 500 && error.status !== 429;
        if (isFinal || ++series.failures >= MAX_FAILURES) onDrop();
        else this.pending.set(key, series);
        if (!isFinal) await sleep(clock, RETRY_MS, signal);
      }
    }
    this.sending = undefined;
  }

  private async send(series: Series): Promise<void> {
    const { api, component } = this.options;
    const { object, name, type, reason, message, count } = series;
    const { namespace = 'default' } = object;
    const request = (rest: Pick<ApiRequest, 'verb' | 'name' | 'body'>): Promise<unknown> =>
      api.request({ ...rest, resource: EVENTS, namespace, readProtobuf: ignoreAnswer });
    const progress = { count, lastTimestamp: timestamp(series.lastAt) };
    try {
      if (series.isStored) return void (await request({ verb: 'patch', name, body: progress }));
    } catch (error) {
      // The server drops Events after an hour.
      if (!hasStatus(error, 404)) throw error;
    }
    const body = {
      metadata: { name, namespace },
      involvedObject: object,
      source: { component },
      reportingComponent: component,
      firstTimestamp: timestamp(series.firstAt),
      ...{ type, reason, message, ...progress },
    };
    await unlessRefused(request({ verb: 'create', body }), 409);
    series.isStored = true;
  }

  private report(error: unknown): void {
    const { log, clock } = this.options;
    // A namespace that is being deleted takes no new Events.
    const isExpected = hasStatus(error, 404) || messageOf(error).includes('being terminated');
    const isQuiet = isExpected || clock.now() - this.loggedAt < REPEAT_LOG_MS;
    if (!isQuiet) this.loggedAt = clock.now();
    log[isQuiet ? 'debug' : 'warn']({ err: error }, 'Could not record an Event');
  }
}
