// `npm run test:cluster`. It fetches and builds here, since the cluster's namespaces reach no network.
import { condaPackages } from '../support/binaries.js';
import { fromRoot } from '../support/managers.js';
import { temporaryDirectory } from '../support/processes.js';
import { checkHost, runIsolated } from './isolate.js';
import { systemDisk } from './machine.js';
import { managerImages } from './manager-images.js';
import { pauseImage } from './stand-in-images.js';

checkHost();
await condaPackages(['kubernetes-helm']);
await condaPackages(['moto=5.1.22', 'flask', 'flask-cors']);
await systemDisk();
console.log('Building the images');
const images = [await pauseImage(), ...(await managerImages(temporaryDirectory('images').path))];

const vitest = [fromRoot('node_modules/vitest/vitest.mjs'), 'run', '--config=test/cluster/vitest.config.ts'];
process.exitCode = await runIsolated(vitest, { CLUSTER_IMAGES: images.join(':') });
