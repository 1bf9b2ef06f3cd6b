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

export interface Leadership {
  /** Notes whether anyone leads now. Never rejects. */
  glance?(signal: AbortSignal): Promise<void>;
  /** Why this replica could never lead, if that is known. */
  readonly refusal?: string | undefined;
  /**
   * Waits to become leader, then runs `work` and keeps the term alive until that settles.
   * If `signal` aborts first, it resolves without running `work`. A lost term rejects at once.
   */
  lead(work: (term: Term) => Promise<void>, signal: AbortSignal): Promise<void>;
}

export const soleTerm: Term = {
  lost: new AbortController().signal,
  isHeld: () => true,
  followsAnother: false,
};

/** For a replica that has no rivals. */
export const soleLeader: Leadership = {
  async lead(work, signal) {
    if (!signal.aborted) await work({ ...soleTerm, lost: new AbortController().signal });
  },
};
