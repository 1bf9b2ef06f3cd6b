import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync } from 'node:fs';
import { cached, report } from '../../src/testing/control-plane/download-cache.js';
import { fromRoot } from '../support/managers.js';

/** A directory in the download cache. It is made anew when one of `sources`, below test/cluster, changes. */
export function cachedBuild(
  name: string,
  sources: readonly string[],
  build: (directory: string) => Promise<void>,
): Promise<string> {
  const hash = createHash('sha256');
  for (const source of sources) hash.update(readFileSync(fromRoot(`test/cluster/${source}`)));
  return cached(`cluster-${name}-${hash.digest('hex').slice(0, 12)}`, {}, (directory) => {
    report({}, `Making ${directory}`);
    mkdirSync(directory);
    return build(directory);
  });
}
