import { z } from 'zod';
import type { CloudProvider } from '../../../contract/contract.js';
import { quote } from '../../../contract/text.js';
import { EVERY_KEY, KeyLocks } from '../../../util/key-locks.js';
import { type StoredService, toService } from '../cache/stored.js';
import type { Tracked } from '../tracked.js';
import type { Call, Cause } from './attempt.js';

/** What the provider's `lockKeys` gave for a Service. */
export interface OwnKeys {
  readonly keys: readonly string[];
  /** It threw. An ensure fails with this; an update or a delete goes ahead. */
  readonly fault?: { readonly error: unknown };
}

/** Users go first, but a backlog of the others is never starved. */
const STRIDES: Record<Cause, number> = { user: 1, backends: 3, recheck: 9 };
const keysSchema = z.array(z.string());

export function ownKeysOf(provider: CloudProvider, service: StoredService): OwnKeys {
  try {
    const keys = provider.lockKeys ? keysSchema.safeParse(provider.lockKeys(toService(service))).data : [];
    if (keys) return { keys };
    throw new TypeError(`provider ${provider.name} returned bad lock keys: expected an array of strings`);
  } catch (error) {
    return { keys: [], fault: { error } };
  }
}

/** Keeps apart the calls of Services that share one of the provider's `lockKeys`. */
export class ServiceLocks extends KeyLocks {
  constructor(
    private readonly provider: CloudProvider,
    onGrant: (key: string) => void,
  ) {
    super(onGrant);
  }

  /** Completes "Waiting for …". Undefined unless the Service waits. */
  describeWait(key: string): string | undefined {
    const keys = this.waitsFor(key);
    if (keys?.includes(EVERY_KEY)) return 'the calls of all other Services that have a lock key';
    return keys && `other Services that share a lock key with it: ${keys.slice(0, 3).map(quote).join(', ')}`;
  }

  /** Undefined if the Service must wait. It is then woken when it has its keys. */
  acquireFor(tracked: Tracked, call: Call): OwnKeys | undefined {
    const own = ownKeysOf(this.provider, tracked.facts.service);
    const keys = [...new Set([...own.keys, ...tracked.progress.lockKeys])];
    // A bad annotation must not stop a deletion, and it may hide which load balancer the call will touch.
    if (own.fault && keys.length === 0 && call.kind !== 'ensure') keys.push(EVERY_KEY);
    return this.acquire(tracked.key, keys, STRIDES[call.cause]) ? own : undefined;
  }
}
