import { setTimeout as sleep } from 'node:timers/promises';
import type { Clients } from './sdk.js';

export interface Limit {
  /** Requests with the same name share a bucket. */
  readonly name: string;
  readonly size: number;
  readonly perSecond: number;
}

/** Requests that leave evenly may arrive together, so a part of each bucket is left unused. */
const USED_SHARE = 0.8;
const ELB_INTENSIVE = /^(CreateLoadBalancer|SetSubnets|(Attach|Detach)LoadBalancer\w+Subnets)$/;

/** From the guides "Request throttling for the Elastic Load Balancing API" and "… for the Amazon EC2 API". */
function limitsOf(client: keyof Clients, action: string): Limit[] {
  const limit = (name: string, size: number, perSecond: number): Limit => ({
    name: `${client} ${name}`,
    size,
    perSecond,
  });
  const isRead = action.startsWith('Describe');
  if (client === 'ec2') return [isRead ? limit(action, 100, 20) : limit(action, 50, 5)];
  const account = limit('account', 40, 10);
  if (isRead) return [account];
  if (ELB_INTENSIVE.test(action)) return [limit('intensive', 10, 0.2), account];
  if (/^(Register|Deregister)/.test(action)) return [limit('registration', 20, 4), account];
  return [limit('mutating', 20, 3), account];
}

/**
 * Holds the requests to one region to AWS's documented token buckets. The SDK's adaptive mode would slow down
 * only once it had been throttled, and it sleeps through an abort.
 */
export class Pacer {
  /** By bucket: when it will be full again. */
  private readonly fullAt = new Map<string, number>();

  constructor(private readonly secondMs: number) {}

  /** Waits for a token of each bucket that the action draws on. Requests are served in order. */
  async take(client: keyof Clients, action: string, signal: AbortSignal): Promise<void> {
    for (const limit of limitsOf(client, action)) await this.takeFrom(limit, signal);
  }

  async takeFrom(limit: Limit, signal: AbortSignal): Promise<void> {
    const now = performance.now();
    const fullAt = Math.max(this.fullAt.get(limit.name) ?? now, now) + this.secondMs / limit.perSecond;
    this.fullAt.set(limit.name, fullAt);
    const waitMs = fullAt - now - this.refillMs(limit);
    if (waitMs > 0) await sleep(waitMs, undefined, { signal }).catch(() => signal.throwIfAborted());
  }

  /** AWS has throttled the action, so someone else draws on its buckets too. */
  noteEmpty(client: keyof Clients, action: string): void {
    for (const limit of limitsOf(client, action)) {
      const fullAt = performance.now() + this.refillMs(limit);
      this.fullAt.set(limit.name, Math.max(this.fullAt.get(limit.name) ?? 0, fullAt));
    }
  }

  private refillMs({ size, perSecond }: Limit): number {
    return (this.secondMs * size * USED_SHARE) / perSecond;
  }
}
