import { type Backends, isSameSelection, type Selection } from '../nodes/backends.js';

/** How far a load balancer's backends have followed the cluster. */
export class BackendProgress {
  /** What the last call was given. */
  sent: Selection | undefined;
  /** What the last successful call was given. */
  applied: Selection | undefined;
  /** The cluster has changed since `sent`, in a way that calls for a sync. */
  isOutdated = false;
  behindSince: number | undefined;
  /** Whether the cloud has `sent`. It is unknown until a call has ended. */
  private cloud: 'unknown' | 'current' | 'behind' = 'unknown';
  /** Stands in for `sent` before the first call, so that a long wait for that call is noticed too. */
  private baseline: Selection | undefined;

  get isBehind(): boolean {
    return this.isOutdated || this.cloud === 'behind';
  }

  /** While the caches are not proved current, nothing says that the backends are right. */
  compare(key: string, backends: Backends, now: number, isProved: boolean): void {
    const checked = backends.check(key, this.sent ?? (this.baseline ??= backends.selectAll()));
    if (checked && this.sent) this.sent = checked;
    else if (checked) this.baseline = checked;
    this.isOutdated = checked === undefined;
    this.behindSince = this.isBehind || !isProved ? (this.behindSince ?? now) : undefined;
  }

  send(selection: Selection): void {
    if (this.isOutdated || (this.sent && !isSameSelection(this.sent, selection))) this.cloud = 'behind';
    this.sent = selection;
    this.baseline = undefined;
    this.isOutdated = false;
  }

  /** Gives a function that forgets what is sent from now on. */
  checkpoint(): () => void {
    const { sent, cloud } = this;
    return () => {
      this.sent = sent;
      this.cloud = cloud;
    };
  }

  succeed(): void {
    this.cloud = 'current';
    this.applied = this.sent;
    this.behindSince = undefined;
  }

  /** Nodes may have changed while no manager ran, so a load balancer from before counts as behind. */
  fail(hasAddress: boolean): void {
    if (this.cloud === 'unknown') this.cloud = hasAddress ? 'behind' : 'current';
  }
}
