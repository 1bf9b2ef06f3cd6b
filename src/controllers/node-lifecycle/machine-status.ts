import type { Problem } from '../../kernel/reporter.js';
import { nextRetry, type Retry } from '../../kernel/retry.js';
import type { Answer } from '../instances/answer.js';

// What is known of the machine and the kubelet of a Node that is not Ready. All functions here are pure, and all
// times are on the clock.

/** What a kubelet's Lease shows. `missing` and `unreadable` have no renewal. */
export interface LeaseReading {
  readonly renewal: string;
  readonly durationMs?: number;
  /** By the wall clock, which may differ from the kubelet's. */
  readonly isRecent?: boolean;
}

export interface MachineStatus {
  /** The last answer that proved something, and how many in a row were the same. */
  readonly state?: Exclude<Answer['state'], 'unknown'>;
  readonly repeats: number;
  /** When its question was asked. An answer that arrives late proves nothing about the time since. */
  readonly askedAt: number;
  /** Set while look-ups fail. */
  readonly failure?: Retry & { readonly message: string };
  /** Why the cloud's last answer that the machine is absent cannot be believed. */
  readonly blindness?: Problem;
  /** An unbroken run of not-found answers, none of which there was cause to doubt. */
  readonly absence?: { readonly since: number; readonly answers: number };
  /** For how long the Node stayed Ready while the cloud could not find its machine. */
  readonly outlivedMs: number;
  /** When the kubelet last posted its status although its machine was absent. */
  readonly postedAt?: number;
  readonly lease?: LeaseReading & {
    readonly readAt: number;
    /** If the Lease reads the same at this time, the kubelet is silent. */
    readonly silentAt: number;
    readonly wasRenewed: boolean;
  };
}

/** A Lease that is not renewed for this long counts as expired, unless it names a longer time. */
export const SHORT_WAIT_MS = 40_000;
/** A live kubelet posts its status every five minutes, so this is longer than that. */
export const LONG_WAIT_MS = 360_000;
const LONGEST_RETRY_MS = 60_000;

export const isAbsent = (state: string | undefined): state is 'not-found' | 'terminated' =>
  state === 'not-found' || state === 'terminated';

export interface LookUp {
  readonly answer: Answer;
  readonly askedAt: number;
  readonly answeredAt: number;
  readonly periodMs: number;
  /** Undefined if no other Nodes were asked about with it. Such an answer counts for nothing yet. */
  readonly check?: { readonly blindness: Problem | undefined };
}

export function afterLookUp(last: MachineStatus, lookUp: LookUp): MachineStatus {
  const { answer, askedAt, answeredAt, periodMs, check } = lookUp;
  if (answer.state === 'unknown') {
    // The next pass is a period away in any case.
    const now = answer.retryAfterMs === undefined ? answeredAt - periodMs : answeredAt;
    const policy = { initialMs: periodMs, maxMs: LONGEST_RETRY_MS };
    const retry = nextRetry(last.failure, { now, policy, afterMs: answer.retryAfterMs });
    return { ...last, failure: { ...retry, message: answer.message } };
  }
  const { state } = answer;
  const status = {
    state,
    repeats: state === last.state ? last.repeats + 1 : 1,
    askedAt,
    outlivedMs: last.outlivedMs,
  };
  if (!isAbsent(state) || !check) return status;
  const counts = state === 'not-found' && !check.blindness;
  const absence = { since: last.absence?.since ?? askedAt, answers: (last.absence?.answers ?? 0) + 1 };
  const { postedAt, lease } = last;
  return { ...status, blindness: check.blindness, absence: counts ? absence : undefined, postedAt, lease };
}

/** Only a change counts as a renewal, because clocks differ. A first reading has nothing else to go by than its time. */
export function afterLeaseReading(last: MachineStatus, reading: LeaseReading, readAt: number): MachineStatus {
  const { lease } = last;
  if (lease?.renewal === reading.renewal) return { ...last, lease: { ...lease, readAt } };
  const isHeld = reading.durationMs !== undefined;
  const wasRenewed = isHeld && (lease?.durationMs !== undefined || reading.isRecent === true);
  const waitMs =
    reading.renewal === 'unreadable' ? LONG_WAIT_MS : Math.max(reading.durationMs ?? 0, SHORT_WAIT_MS);
  return { ...last, lease: { ...reading, readAt, silentAt: readAt + waitMs, wasRenewed } };
}
