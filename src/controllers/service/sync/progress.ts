import type { Verdict } from '../../../util/verdict.js';
import { type Intent, isSameIntent } from '../cache/intent.js';
import { type Degradation, type DesiredStatus, PROVISIONING, statusAfter } from '../status/conditions.js';
import { type Attempt, type Call, type Pacing, recordAttempt } from './attempt.js';
import { BackendProgress } from './backend-progress.js';

/** What a call leaves behind. */
export interface CallResult {
  readonly verdict: Verdict;
  readonly ingress?: DesiredStatus['ingress'];
  /** Those that the provider recorded. */
  readonly warnings: readonly Degradation[];
  readonly hasAddress: boolean;
  /** The Service that the provider's ensure took, if it succeeded. */
  readonly accepted?: Intent | undefined;
}

interface Running {
  readonly call: Call;
  readonly since: number;
  /** What the provider is shown, with the changes that our own writes make. */
  readonly intent: Intent;
  readonly isOverdue: boolean;
}

/** What the syncs of one Service have done. Others read the fields; only these methods change them. */
export class Progress {
  backends = new BackendProgress();
  running: Running | undefined;
  last: Attempt | undefined;
  /** The last update that was made while ensure did not succeed, and whether it came after `last`. */
  updateDuringFailure: (Attempt & { readonly isLatest: boolean }) | undefined;
  /** What the calls so far say that the status should be. */
  status: DesiredStatus | undefined;
  /** Why the latest call did not succeed. */
  problem: string | undefined;
  /** From the provider's last ensure and its last update. */
  warnings: Readonly<Partial<Record<Call['kind'], readonly Degradation[]>>> = {};
  /** The lock keys of the calls from the last successful one on. */
  lockKeys: readonly string[] = [];
  /** Since when a user has waited for a change to get its first answer. */
  userWaitsSince: number | undefined;
  isResyncAsked = false;
  /** The last sync to begin was a delete. */
  isCleaningUp = false;
  /** What the load balancer was built from, as long as no later edit can have been applied in part. */
  private accepted: Intent | undefined;
  private forgetSent: (() => void) | undefined;

  /** A refusal has changed nothing, so the load balancer is still that of the Service before it. */
  get acceptedBeforeRefusal(): Intent | undefined {
    return this.last?.outcome === 'invalid' ? this.accepted : undefined;
  }

  askResync(): void {
    this.isResyncAsked = true;
  }

  noteUserWaits(waits: boolean, now: number): void {
    this.userWaitsSince = waits ? (this.userWaitsSince ?? now) : undefined;
  }

  begin(call: Call, intent: Intent, now: number): void {
    this.running = { call, intent, since: now, isOverdue: false };
    this.isCleaningUp = call.kind === 'delete';
    this.forgetSent = this.backends.checkpoint();
  }

  /** The finalizer is about to go on, and the first condition with it. */
  claim(hasAddress: boolean): void {
    this.status ??= { readiness: hasAddress ? undefined : PROVISIONING };
  }

  /** The provider is about to be called. */
  call(lockKeys: readonly string[]): void {
    if (this.running?.call.kind === 'ensure') this.isResyncAsked = false;
    // An address that is being deleted must not be put back if someone clears it.
    if (this.isCleaningUp) this.status = { readiness: this.status?.readiness };
    this.lockKeys = [...new Set([...this.lockKeys, ...lockKeys])];
  }

  passDeadline(message: string, hasAddress: boolean): void {
    if (!this.running) return;
    this.running = { ...this.running, isOverdue: true };
    this.problem = message;
    this.backends.fail(hasAddress);
    if (!this.running.call.isDuringFailure)
      this.status = { ...this.status, readiness: { reason: 'Failed', message } };
  }

  /** The sync ended before its call, and the plan must be made again. */
  abandon(): void {
    this.running = undefined;
  }

  /** Sets when the next call is due, but leaves the status as it is. */
  backOff(verdict: Verdict, pacing: Pacing): void {
    if (!this.running) return;
    const made = { ...this.running, verdict };
    const { updateDuringFailure: update } = this;
    this.running = undefined;
    if (made.call.isDuringFailure) {
      this.updateDuringFailure = { ...recordAttempt(update, made, pacing), isLatest: true };
      return;
    }
    this.last = recordAttempt(this.last, made, pacing);
    this.updateDuringFailure =
      update && verdict.outcome !== 'done' ? { ...update, isLatest: false } : undefined;
  }

  settle(
    { verdict, ingress, warnings, hasAddress, accepted }: CallResult,
    lockKeys: readonly string[],
    pacing: Pacing,
  ): void {
    if (!this.running) return;
    const { call, intent } = this.running;
    if (!call.isDuringFailure && !this.keepsAccepted(intent, verdict)) this.accepted = undefined;
    this.accepted = accepted ?? this.accepted;
    const isDone = verdict.outcome === 'done';
    this.backOff(verdict, pacing);
    this.problem = isDone ? undefined : verdict.message;
    if (call.kind === 'delete' && isDone) return this.forgetLoadBalancer();
    if (!call.isDuringFailure)
      this.status = statusAfter(this.status ?? {}, call.cause === 'user', verdict, ingress);
    else if (ingress) this.status = { ...this.status, ingress };
    if (call.kind === 'delete') return;
    if (isDone) this.backends.succeed();
    else this.backends.fail(hasAddress);
    // The refused Service's rules for choosing backends do not count either.
    if (!call.isDuringFailure && this.acceptedBeforeRefusal) this.forgetSent?.();
    // Only an ensure moves a Service from one shared load balancer to another.
    if (isDone && call.kind === 'ensure') this.lockKeys = lockKeys;
    // An ensure sets the backends too. A call that failed may have ended before it reached its Warnings.
    if (ingress) this.warnings = { ensure: warnings };
    else if (isDone || verdict.outcome === 'invalid' || warnings.length > 0)
      this.warnings = { ...this.warnings, [call.kind]: warnings };
  }

  /** The answer to our own write is no user's edit, whatever a webhook has added to it. */
  adoptOwnWrite(before: Intent, after: Intent): void {
    const adopt = <Holder extends { intent: Intent }>(holder: Holder | undefined): Holder | undefined =>
      holder && isSameIntent(holder.intent, before) ? { ...holder, intent: after } : holder;
    this.running = adopt(this.running);
    this.last = adopt(this.last);
    this.updateDuringFailure = adopt(this.updateDuringFailure);
    if (this.accepted && isSameIntent(this.accepted, before)) this.accepted = after;
  }

  /** Another Service may have been refused, and the accepted one may have met any other end. */
  private keepsAccepted(intent: Intent, { outcome }: Verdict): boolean {
    const isSame = this.accepted !== undefined && isSameIntent(this.accepted, intent);
    return outcome === 'invalid' ? !isSame : isSame;
  }

  private forgetLoadBalancer(): void {
    this.backends = new BackendProgress();
    this.status = undefined;
    this.warnings = {};
    this.lockKeys = [];
  }
}
