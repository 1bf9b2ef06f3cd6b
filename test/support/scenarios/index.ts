import { describe } from 'vitest';
import { goFaultScenarios } from './go-faults.js';
import { lifecycleScenarios } from './lifecycle.js';
import { nodeScenarios } from './nodes.js';
import type { NewRig } from './rig.js';
import { routeScenarios } from './routes.js';

/** One suite for the in-memory cluster and the real API server, which keeps the first honest. */
export function scenarios(newRig: NewRig) {
  describe('the life of a Service', () => lifecycleScenarios(newRig));
  describe('backends', () => nodeScenarios(newRig));
  describe('where the Go controller fails', () => goFaultScenarios(newRig));
  describe('routes', () => routeScenarios(newRig));
}
