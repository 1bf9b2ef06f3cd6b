import type { Intent } from './cache/intent.js';
import { hasFinalizer } from './cache/ownership.js';
import { ingressOf, type StoredService } from './cache/stored.js';
import type { Progress } from './sync/progress.js';

/** What is known of one Service UID. */
export interface Facts {
  /** The newest version known. It stays after the object is gone, for the provider's delete. */
  readonly service: StoredService;
  readonly intent: Intent;
  /** Our finalizer for it, while it asks us for a load balancer. */
  readonly wantedFinalizer: string | undefined;
  /** The finalizers under which a load balancer may exist. They are remembered even if someone strips them. */
  readonly claims: ReadonlySet<string>;
  /** The watch or a list has shown that the object no longer exists. */
  readonly isGone: boolean;
  /** It is deleted, and so is its load balancer. Nothing can follow. */
  readonly isFinished: boolean;
  /** It was edited while this replica led. */
  readonly wasEdited: boolean;
  /** When it began to ask for a load balancer, until it has its first address. */
  readonly awaitsAddressSince: number | undefined;
}

/** A load balancer may exist that nobody wants. Under another class, the Service wants a different one. */
export function needsCleanup({ claims, wantedFinalizer }: Facts): boolean {
  return claims.size > 0 && (wantedFinalizer === undefined || !claims.has(wantedFinalizer));
}

/** It asks us for a load balancer, or may still have one of ours. */
export function concernsUs({ claims, wantedFinalizer }: Facts): boolean {
  return wantedFinalizer !== undefined || claims.size > 0;
}

export const hasWantedFinalizer = ({ service, wantedFinalizer = '' }: Facts): boolean =>
  hasFinalizer(service, wantedFinalizer);

/** What the controller remembers of one Service UID. All of it can be lost in a crash. */
export interface Tracked {
  readonly key: string;
  /** What the cluster says. Only the cache replaces them. */
  readonly facts: Facts;
  /** What we have done about it. */
  readonly progress: Progress;
}

/** It is published, or about to be. */
export const hasAddress = ({ facts, progress }: Tracked): boolean =>
  (progress.status?.ingress ?? ingressOf(facts.service)).length > 0;
