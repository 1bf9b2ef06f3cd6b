import { beforeAll, describe } from 'vitest';
import { scenarios } from '../../support/scenarios/index.js';
import { LEAST_RIGHTS, realBackend } from '../../support/scenarios/real-backend.js';
import { Rig } from '../../support/scenarios/rig.js';
import { lacksControlPlane } from '../../support/binaries.js';
import { useControlPlane } from '../../support/use-control-plane.js';

describe.skipIf(await lacksControlPlane())('on a real API server, with the least rights', () => {
  const plane = useControlPlane();
  const slices = { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: ['list', 'watch'] };
  const nodeStatus = { apiGroups: [''], resources: ['nodes/status'], verbs: ['patch'] };
  beforeAll(() => plane.grant('controller', [...LEAST_RIGHTS, slices, nodeStatus]));
  scenarios(async () => new Rig(await realBackend(plane, plane.userKubeconfig('controller'))));
});
