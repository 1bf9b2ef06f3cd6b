import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { type Clock, sleep, unlessAborted } from '../../util/clock.js';
import { messageOf } from '../../util/error-text.js';
import type { Log } from '../../util/log.js';
import { hasStatus, type KubeApi } from '../api.js';
import { LeaseObserver } from './observer.js';
import { type Lease, LeaseRecord, type LeaseSpec, microTime } from './record.js';
import type { LeaseSettings } from './settings.js';
import { LeaseLostError, LeaseTerm, type Term } from './term.js';

export interface LeaseElectionOptions {
  readonly api: KubeApi;
  readonly settings: LeaseSettings;
  readonly log: Log;
  readonly clock: Clock;
  /** Must differ between all rivals. */
  readonly identity: string;
  readonly onChange: (leading: boolean) => void;
}

/** The Lease as we last wrote it, and when that write was sent. */
interface Claim {
  lease: Lease;
  sentAt: number;
  lastFailure?: string;
  readonly followsAnother: boolean;
}

const versionOf = (lease: Lease | undefined): string => lease?.metadata.resourceVersion ?? 'absent';

export function newIdentity(): string {
  return `${hostname()}_${randomUUID()}`;
}

/**
 * Leader election on a Lease, by the same rules as client-go. It does not fence: a call that was sent
 * before the term ended may still land after it.
 */
export class LeaseElection {
  /** Why this replica could never lead, if that is known. */
  refusal: string | undefined;
  /** The version of the Lease at the glance, if nobody held it then. */
  private vacantVersion: string | undefined;
  private readonly settings: LeaseSettings;
  private readonly log: Log;
  private readonly clock: Clock;
  private readonly identity: string;
  private readonly record: LeaseRecord;
  private readonly label: string;

  constructor(private readonly options: LeaseElectionOptions) {
    const { namespace, name, renewDeadlineMs } = options.settings;
    this.settings = options.settings;
    this.log = options.log;
    this.clock = options.clock;
    this.identity = options.identity;
    // Half the deadline, so that one request on a dead connection leaves time for another.
    this.record = new LeaseRecord(options.api, { namespace, name }, Math.ceil(renewDeadlineMs / 2));
    this.label = `${namespace}/${name}`;
    options.onChange(false);
  }

  /** Notes whether anyone leads now. Never rejects. */
  async glance(signal: AbortSignal): Promise<void> {
    try {
      const lease = await this.record.read(signal);
      if (!lease?.spec?.holderIdentity) this.vacantVersion = versionOf(lease);
    } catch (error) {
      this.noteRefusal(error);
      if (!signal.aborted) this.log.warn({ lease: this.label, err: error }, 'Could not read the Lease');
    }
  }

  /**
   * Waits to become leader, then runs `work` and keeps the term alive until that settles.
   * If `signal` aborts first, it resolves without running `work`. A lost term rejects at once.
   */
  async lead(work: (term: Term) => Promise<void>, signal: AbortSignal): Promise<void> {
    const claim = await this.acquire(signal);
    if (!claim) return;
    const term = new LeaseTerm(this.clock, this.label, claim.followsAnother, () => {
      const cause = claim.lastFailure === undefined ? '' : ` (${claim.lastFailure})`;
      return `it was not renewed within ${this.settings.renewDeadlineMs / 1000}s${cause}`;
    });
    term.extend(claim.sentAt + this.settings.renewDeadlineMs);
    this.log.info({ lease: this.label, identity: this.identity }, 'Became the leader');
    this.options.onChange(true);

    const finished = new AbortController();
    const renewing = this.keepRenewing(claim, term, finished.signal);
    let mayStillRun = false;
    try {
      if (!signal.aborted) await unlessAborted(work(term), term.lost);
    } catch (error) {
      // This may be the loss of another Lease, taken inside `work`. Either way, nothing waited for the calls.
      mayStillRun = error instanceof LeaseLostError;
      throw error;
    } finally {
      finished.abort();
      term.stopTimer();
      this.options.onChange(false);
      if (!mayStillRun) await renewing.then(() => this.release(claim.lease));
    }
  }

  private async acquire(signal: AbortSignal): Promise<Claim | undefined> {
    const observer = new LeaseObserver(this.record, this.settings, this.clock, this.log, (holder) => {
      if (holder !== this.identity) this.log.info({ lease: this.label, holder }, 'Standing by');
    });
    let lastFailure: string | undefined;
    let racesLost = 0;
    while (!signal.aborted) {
      try {
        const current = await this.record.read(signal);
        observer.see(current);
        if (observer.isFreeFor(this.identity)) {
          const sentAt = this.clock.now();
          // This write cannot be aborted. If we took the Lease without knowing it, we would never release it.
          const lease = await this.record.write(current, this.claimOn(current));
          if (lease && this.clock.now() < sentAt + this.settings.renewDeadlineMs) {
            observer.close();
            this.refusal = undefined;
            return { lease, sentAt, followsAnother: versionOf(current) !== this.vacantVersion };
          }
          if (racesLost++ > 0) await sleep(this.clock, this.settings.retryPeriodMs, signal);
        } else {
          racesLost = 0;
          this.refusal = undefined;
          await observer.waitForChance(current, signal);
        }
        lastFailure = undefined;
      } catch (error) {
        if (signal.aborted) break;
        this.noteRefusal(error);
        const level = messageOf(error) === lastFailure ? 'debug' : 'error';
        lastFailure = messageOf(error);
        this.log[level]({ lease: this.label, err: error }, 'Cannot compete for the Lease; will keep trying');
        await sleep(this.clock, this.settings.retryPeriodMs, signal);
      }
    }
    observer.close();
    return undefined;
  }

  private noteRefusal(error: unknown): void {
    if (hasStatus(error, 403)) this.refusal = `cannot compete for the Lease ${this.label}: ${error.message}`;
  }

  private claimOn(current: Lease | undefined): LeaseSpec {
    const now = microTime(this.clock.date());
    const renewal = {
      holderIdentity: this.identity,
      leaseDurationSeconds: Math.ceil(this.settings.leaseDurationMs / 1000),
      renewTime: now,
    };
    if (this.isOurs(current)) return renewal;
    const leaseTransitions = current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0;
    return { ...renewal, acquireTime: now, leaseTransitions };
  }

  private isOurs(lease: Lease | undefined): boolean {
    return lease?.spec?.holderIdentity === this.identity;
  }

  private async keepRenewing(claim: Claim, term: LeaseTerm, finished: AbortSignal): Promise<void> {
    let triedAt = claim.sentAt;
    for (;;) {
      await sleep(this.clock, triedAt + this.settings.retryPeriodMs - this.clock.now(), finished);
      if (finished.aborted || !term.isHeld()) return;
      triedAt = this.clock.now();
      try {
        const lease = await this.renew(claim.lease, term, finished);
        if (finished.aborted || !lease) return;
        claim.lease = lease;
        claim.lastFailure = undefined;
        // Rivals count from when they see the write, which cannot be before it was sent.
        term.extend(triedAt + this.settings.renewDeadlineMs);
      } catch (error) {
        if (finished.aborted) return;
        claim.lastFailure = messageOf(error);
        this.log.warn({ lease: this.label, err: error }, 'Could not renew the Lease');
      }
    }
  }

  /** Gives undefined, and ends the term, if the Lease is no longer ours. */
  private async renew(known: Lease, term: LeaseTerm, signal: AbortSignal): Promise<Lease | undefined> {
    const renewed = await this.record.write(known, this.claimOn(known), signal);
    if (renewed) return renewed;
    // A lost response, an edit or a deletion also makes our copy stale.
    const current = await this.record.read(signal);
    if (current && !this.isOurs(current)) {
      const holder = current.spec?.holderIdentity;
      term.lose(holder ? `${holder} holds it now` : 'someone cleared its holder');
    }
    if (!term.isHeld()) return undefined;
    const retried = await this.record.write(current, this.claimOn(current), signal);
    if (!retried) throw new Error('someone else wrote to it at the same time');
    return retried;
  }

  private async release(known: Lease): Promise<void> {
    const vacant = { holderIdentity: '', leaseDurationSeconds: 1, renewTime: microTime(this.clock.date()) };
    try {
      let current: Lease | undefined = known;
      // A renewal that we stopped waiting for may land in between.
      for (let attempt = 0; attempt < 3 && this.isOurs(current); attempt++) {
        if (await this.record.write(current, vacant)) {
          return this.log.info({ lease: this.label }, 'Released the Lease');
        }
        current = await this.record.read();
      }
    } catch (error) {
      this.log.warn({ lease: this.label, err: error }, 'Could not release the Lease; it will expire');
    }
  }
}
