import type { Gauge } from 'prom-client';
import type { Logger } from '../contract/contract.js';
import type { EventRecorder, ObjectReference, Occurrence } from '../kube/events.js';
import { keyOf } from '../kube/informer.js';
import { type Clock, whenAborted } from '../util/clock.js';
import { publishable } from '../util/error-text.js';
import { tally } from './metrics.js';

/** Why something is not as it should be. The message names the way out. */
export interface Problem<Cause extends string = string> {
  /** A value of a metric's label. */
  readonly cause: Cause;
  readonly message: string;
}

/** Where a Warning goes. */
export interface Subject {
  readonly object: ObjectReference;
  readonly reason: string;
}

export interface ReporterOptions {
  readonly controller: string;
  readonly events: EventRecorder;
  readonly holds: Gauge;
  readonly clock: Clock;
  readonly log: Logger;
  /** Failures from then on are our own doing, and holds are the next leader's. */
  readonly stopping: AbortSignal;
}

/** The server drops an Event after an hour. */
const REPEAT_MS = 30 * 60_000;
/** A cloud's error may read differently each time, as with a request ID. */
const REWORD_MS = 60_000;

/** The one way in which a controller says what it has done, what fails, and what it holds back from. */
export class Reporter {
  /** Oldest first. */
  private readonly said = new Map<string, { readonly message: string; readonly at: number }>();
  private readonly causes = new Map<string, string>();

  constructor(private readonly options: ReporterOptions) {
    whenAborted(options.stopping, () => this.releaseAllBut(new Set()));
  }

  /** An Event, and a log line. */
  record(object: ObjectReference, occurrence: Occurrence, logFields?: object): void {
    const { type, reason, message } = occurrence;
    const fields = { [object.kind.toLowerCase()]: keyOf(object), reason, ...logFields };
    this.options.log[type === 'Warning' ? 'warn' : 'info'](fields, publishable(message));
    this.options.events.record(object, occurrence);
  }

  /** For a problem that each retry meets again. It is repeated only often enough to stay visible. */
  warn({ object, reason }: Subject, { cause, message }: Problem): void {
    if (this.isNews(`${object.uid} ${reason} ${cause}`, message))
      this.record(object, { type: 'Warning', reason, message });
  }

  /**
   * Shows that something is not destroyed or changed for want of evidence: in the gauge, in the log, and in a
   * Warning if there is an object. Call it whenever the key is judged, with undefined once the hold has ended.
   */
  hold(key: string, hold: Problem | undefined, subject?: Subject): void {
    const { controller, holds, log, stopping } = this.options;
    const [old, cause] = [this.causes.get(key), stopping.aborted ? undefined : hold?.cause];
    if (old !== undefined) holds.dec({ controller, cause: old });
    if (!hold || cause === undefined) return void this.causes.delete(key);
    holds.inc({ controller, cause });
    this.causes.set(key, cause);
    if (subject) this.warn(subject, hold);
    else if (this.isNews(`${key} ${cause}`, hold.message))
      log.warn({ controller, held: publishable(key), cause }, publishable(hold.message));
  }

  releaseAllBut(kept: ReadonlySet<string>): void {
    for (const key of this.causes.keys()) if (!kept.has(key)) this.hold(key, undefined);
  }

  holdsByCause(): Record<string, number> {
    return tally(this.causes.values());
  }

  private isNews(topic: string, message: string): boolean {
    const now = this.options.clock.now();
    for (const [oldest, { at }] of this.said) {
      if (now - at < REPEAT_MS) break;
      this.said.delete(oldest);
    }
    const last = this.said.get(topic);
    if (this.options.stopping.aborted) return false;
    if (last && (last.message === message || now - last.at < REWORD_MS)) return false;
    this.said.delete(topic);
    this.said.set(topic, { message, at: now });
    return true;
  }
}
