// `npm run test:e2e`. It fetches and builds here, since the cluster's namespaces reach no network.
import { fromRoot } from '../support/managers.js';
import { listCases } from './e2e-cases.js';
import { readOptions } from './e2e-options.js';
import { checkHost, runIsolated } from './isolate.js';
import { systemDisk } from './machine.js';
import { agnhostImage, pauseImage } from './stand-in-images.js';

const { focus } = readOptions();
checkHost();
if ((await listCases(focus)).length === 0) throw new Error(`no test's name matches ${focus}`);

await systemDisk();
const images = [await pauseImage(), await agnhostImage()];
const isolated = ['--import=tsx', fromRoot('test/cluster/e2e-isolated.ts'), ...process.argv.slice(2)];
process.exitCode = await runIsolated(isolated, { CLUSTER_IMAGES: images.join(':') });
