import { z } from 'zod';
import { milliseconds } from '../../util/validation.js';

export interface NodeLifecycleTuning {
  /** How often the cloud is asked about the Nodes that are not Ready. Default 5 seconds. */
  readonly nodeMonitorPeriodMs?: number;
  /**
   * The most Nodes that are deleted in a minute because the cloud cannot find them. Default `auto`: a tenth of
   * all Nodes, and at least ten. With 0, only the Nodes of terminated machines are deleted.
   */
  readonly maxNotFoundDeletions?: number | 'auto';
}

export const NODE_LIFECYCLE_SETTINGS = {
  nodeMonitorPeriodMs: milliseconds(1).default(5000),
  maxNotFoundDeletions: z
    .union([z.int().min(0), z.literal('auto')], 'expected a whole number or auto')
    .default('auto'),
};

export type NodeLifecycleSettings = Required<NodeLifecycleTuning>;
