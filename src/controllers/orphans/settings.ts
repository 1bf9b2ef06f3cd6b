import { z } from 'zod';
import { milliseconds } from '../../util/validation.js';

export interface OrphanTuning {
  /** What to do with a load balancer whose Service no longer exists. Default `report`. */
  readonly orphanPolicy?: 'report' | 'delete';
  /** How long it must stay an orphan before it is deleted. Default 1 hour. */
  readonly orphanGracePeriodMs?: number;
}

export const ORPHAN_SETTINGS = {
  orphanPolicy: z.enum(['report', 'delete']).default('report'),
  orphanGracePeriodMs: milliseconds(1).default(3_600_000),
};
