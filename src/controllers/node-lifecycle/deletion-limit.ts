import type { Clock } from '../../util/clock.js';

/** A restart empties the count, but the new process waits longer than this for machines that it has never seen. */
const WINDOW_MS = 60_000;
const AUTO = { share: 0.1, atLeast: 10 };

/** Bounds the harm of a cloud that is wrong in a way that no other check sees, and gives a person time to step in. */
export class DeletionLimit {
  /** Oldest first. */
  private readonly deletions = new Set<{ readonly at: number }>();

  constructor(
    private readonly setting: number | 'auto',
    private readonly nodes: { readonly size: number },
    private readonly clock: Clock,
  ) {}

  /** The limit, if it has been reached. */
  get reached(): number | undefined {
    const { setting, deletions } = this;
    for (const deletion of deletions) {
      if (this.clock.now() - deletion.at < WINDOW_MS) break;
      deletions.delete(deletion);
    }
    const share = Math.floor((this.nodes.size + deletions.size) * AUTO.share);
    const limit = setting === 'auto' ? Math.max(share, AUTO.atLeast) : setting;
    return deletions.size >= limit ? limit : undefined;
  }

  /** Gives a function that takes it back, for when nothing was deleted. */
  count(): () => void {
    const deletion = { at: this.clock.now() };
    this.deletions.add(deletion);
    return () => void this.deletions.delete(deletion);
  }
}
