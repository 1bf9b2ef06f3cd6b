import type { Clock } from '../../../util/clock.js';
import type { Tracked } from '../tracked.js';

const SLOW_MS = 400;

const namespaceOf = ({ facts }: Tracked): string => facts.service.metadata.namespace;

/**
 * Keeps a webhook that hangs for one namespace from taking every worker. A slow write gives its worker up, and
 * a namespace with several slow writes starts no more until one of them ends.
 */
export class SlowWrites {
  private readonly namespaces = new Map<string, { slow: number; readonly held: Set<string> }>();

  constructor(
    private readonly clock: Clock,
    private readonly limit: number,
    private readonly wake: (key: string) => void,
  ) {}

  /** If so, the Service is woken when the jam ends. */
  holds(tracked: Tracked): boolean {
    const state = this.namespaces.get(namespaceOf(tracked));
    if (!state || state.slow < this.limit) return false;
    state.held.add(tracked.key);
    return true;
  }

  async watch<Result>(tracked: Tracked, write: Promise<Result>, onSlow: () => void): Promise<Result> {
    const namespace = namespaceOf(tracked);
    let isSlow = false;
    const cancel = this.clock.after(SLOW_MS, () => {
      isSlow = true;
      this.count(namespace, 1);
      onSlow();
    });
    try {
      return await write;
    } finally {
      cancel();
      if (isSlow) this.count(namespace, -1);
    }
  }

  private count(namespace: string, change: number): void {
    const state = this.namespaces.get(namespace) ?? { slow: 0, held: new Set() };
    state.slow += change;
    if (state.slow > 0) this.namespaces.set(namespace, state);
    else this.namespaces.delete(namespace);
    if (state.slow >= this.limit) return;
    const held = [...state.held];
    state.held.clear();
    for (const key of held) this.wake(key);
  }
}
