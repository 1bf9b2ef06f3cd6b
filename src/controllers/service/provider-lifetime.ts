import type { CloudProvider, ProviderContext } from '../../contract/contract.js';
import type { Kernel } from '../../kernel/kernel.js';
import type { LeaderContext } from '../../kernel/leader-context.js';
import { sleep } from '../../util/clock.js';
import { describeError } from '../../util/error-text.js';
import { verdictOn } from '../../util/verdict.js';
import type { StoredService } from './cache/stored.js';
import { ownKeysOf } from './sync/service-locks.js';

/** Initializes a provider before its first user starts, and closes it after its last one has ended. */
export class ProviderLifetime {
  private markInitialized: () => void = () => undefined;
  readonly initialized = new Promise<void>((resolve) => (this.markInitialized = resolve));
  initializingSince: number | undefined;
  private readonly users: Promise<unknown>[] = [];
  private readonly ended = new AbortController();

  constructor(
    readonly provider: CloudProvider,
    private readonly kernel: Kernel,
  ) {}

  lockKeysOf(service: StoredService): readonly string[] {
    return ownKeysOf(this.provider, service).keys;
  }

  closeAfter(work: Promise<unknown>): void {
    this.users.push(work);
  }

  /** Waits out each retry-after. Any other failure rejects, unless the controller is stopping. */
  async initialize(
    leader: LeaderContext,
    contextFor: (signal: AbortSignal) => ProviderContext,
  ): Promise<void> {
    const { provider, kernel } = this;
    const context = contextFor(AbortSignal.any([leader.over, this.ended.signal]));
    const interrupt = (): void => this.ended.abort(new Error('the controller is stopping'));
    leader.track(() => (this.initializingSince === undefined ? [] : ["the provider's initialize"]));
    leader.stopping.addEventListener('abort', interrupt);
    while (!leader.stopping.aborted && leader.isLeader()) {
      this.initializingSince = kernel.clock.now();
      try {
        await provider.initialize?.(context);
        this.markInitialized();
        break;
      } catch (cause) {
        const verdict = verdictOn(cause);
        if (leader.stopping.aborted) break;
        if (verdict.outcome !== 'pending')
          throw new Error(`provider ${provider.name} failed to initialize: ${verdict.message}`, { cause });
        kernel.log.warn(
          { cause: verdict.message, retryInMs: verdict.afterMs },
          'The provider cannot start yet',
        );
        this.initializingSince = undefined;
        await sleep(kernel.clock, verdict.afterMs, leader.stopping);
      } finally {
        this.initializingSince = undefined;
      }
    }
    leader.stopping.removeEventListener('abort', interrupt);
  }

  async close(): Promise<void> {
    const { provider, kernel } = this;
    await Promise.allSettled(this.users);
    this.ended.abort(new Error('the controller has stopped'));
    try {
      await provider.close?.();
    } catch (error) {
      kernel.log.error({ error: describeError(error) }, `Provider ${provider.name} failed to close`);
    }
  }
}
