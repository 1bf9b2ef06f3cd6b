import { join } from 'node:path';
import { fromRoot } from '../support/managers.js';
import { run } from '../support/processes.js';
import { cachedBuild } from './cache.js';

export const GO_SOURCES = ['e2e/go.mod', 'e2e/e2e_test.go', 'e2e/agnhost/main.go'];

/** Optimizing Kubernetes would take longer than it saves. */
const QUICKLY = ['-ldflags=-s -w', '-gcflags=k8s.io/...=-N -l -dwarf=false', '-buildvcs=false'];

/** A directory with `e2e.test` and `agnhost`, built from the module k8s.io/kubernetes. */
export function goPrograms(): Promise<string> {
  return cachedBuild('e2e', GO_SOURCES, async (directory) => {
    const options = { cwd: fromRoot('test/cluster/e2e'), env: { CGO_ENABLED: '0' }, timeoutMs: 60 * 60_000 };
    await run('go', ['build', ...QUICKLY, '-o', join(directory, 'agnhost'), './agnhost'], options);
    await run('go', ['test', '-c', '-vet=off', ...QUICKLY, '-o', join(directory, 'e2e.test')], options);
  });
}
