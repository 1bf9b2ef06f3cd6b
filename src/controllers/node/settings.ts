import { z } from 'zod';
import { milliseconds } from '../../util/validation.js';

export interface NodeTuning {
  /** Nodes that are written at a time, and calls at a time that look up new ones. Default 16. */
  readonly concurrentNodeSyncs?: number;
  /** Calls at a time that refresh addresses. Default 0, which follows `concurrentNodeSyncs`. */
  readonly concurrentNodeStatusUpdates?: number;
  /** How often the addresses of all Nodes are refreshed. Default 5 minutes. */
  readonly nodeStatusUpdateFrequencyMs?: number;
}

export const NODE_SETTINGS = {
  concurrentNodeSyncs: z.int().min(1).max(1000).default(16),
  concurrentNodeStatusUpdates: z.int().min(0).max(1000).default(0),
  nodeStatusUpdateFrequencyMs: milliseconds(1).default(300_000),
};

/** With those that it shares with the service controller. */
export type NodeSettings = Required<NodeTuning> & {
  readonly minBackoffMs: number;
  readonly maxBackoffMs: number;
  readonly nodeSettleMs: number;
};
