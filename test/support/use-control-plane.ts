import { afterAll, beforeAll } from 'vitest';
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from './control-plane.js';

/** One control plane for a suite. The object is filled in before its first test. */
export function useControlPlane(options?: ControlPlaneOptions): ControlPlane {
  const plane = {} as ControlPlane;
  beforeAll(async () => void Object.assign(plane, await startControlPlane(options)));
  afterAll(() => plane.stop?.());
  return plane;
}
