import { z } from 'zod';
import { describeIssues, milliseconds } from '../../util/validation.js';
import type { NodePredicate } from './nodes/node-predicates.js';

/** Everything that can be tuned. All of it is optional. */
export interface ControllerTuning {
  /** Services synced at a time. Default 16. */
  readonly concurrency?: number;
  /** When a provider call's signal aborts and its worker slot is freed. Default 5 minutes. */
  readonly callTimeoutMs?: number;
  /** The wait after a first failure. It doubles from there. Default 1 second. */
  readonly minBackoffMs?: number;
  /** Default 5 minutes. */
  readonly maxBackoffMs?: number;
  /** How often each load balancer is ensured again, to mend drift. Default 30 minutes; 0 turns it off. */
  readonly resyncPeriodMs?: number;
  /** How long a lone node change waits for others to join it. Default 50 milliseconds. */
  readonly nodeSettleMs?: number;
  /** While node changes keep coming, the wait grows with the number of Services, up to this. Default 10 seconds. */
  readonly maxNodeSettleMs?: number;
  /** On stopping, how long running calls may go on before their signals abort. Default 10 seconds. */
  readonly drainTimeoutMs?: number;
  /** A node must pass all of these too. A change in their answer starts a sync. */
  readonly nodePredicates?: readonly NodePredicate[];
  /** The values of spec.loadBalancerClass that this controller serves. Default none. */
  readonly loadBalancerClasses?: readonly string[];
  /** Whether it serves Services that name no class. Default true. */
  readonly claimUnclassed?: boolean;
}

export type Settings = Required<ControllerTuning> & { readonly clusterName: string };

// The API server holds a class to the syntax of a label key.
const CLASS = /^([a-z\d][a-z\d.-]{0,252}\/)?[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;

export const settingsSchema = z
  .strictObject({
    clusterName: z.string().trim().min(1),
    concurrency: z.int().min(1).max(1000).default(16),
    callTimeoutMs: milliseconds(1).default(300_000),
    minBackoffMs: milliseconds(1).default(1000),
    maxBackoffMs: milliseconds(1).default(300_000),
    resyncPeriodMs: milliseconds(0).default(1_800_000),
    nodeSettleMs: milliseconds(0).default(50),
    maxNodeSettleMs: milliseconds(0).default(10_000),
    drainTimeoutMs: milliseconds(0).default(10_000),
    nodePredicates: z
      .array(z.custom<NodePredicate>((value) => typeof value === 'function', 'expected a function'))
      .default([]),
    loadBalancerClasses: z
      .array(z.string().trim().regex(CLASS, 'expected a class name such as example.com/internal'))
      .default([]),
    claimUnclassed: z.boolean().default(true),
  })
  .refine((settings) => settings.minBackoffMs <= settings.maxBackoffMs, {
    path: ['minBackoffMs'],
    message: 'must not exceed maxBackoffMs',
  })
  .refine((settings) => settings.claimUnclassed || settings.loadBalancerClasses.length > 0, {
    path: ['claimUnclassed'],
    message: 'is false and loadBalancerClasses is empty, so no Service would be served',
  });

export function parseSettings(input: ControllerTuning & { readonly clusterName: string }): Settings {
  const result = settingsSchema.safeParse(input);
  if (!result.success) throw new TypeError(`bad controller option: ${describeIssues(result.error)}`);
  return result.data;
}
