// Fills the cache ahead of the tests: with the conda-forge packages named, or else with the control plane.
import { condaPackages, controlPlaneBinaries } from './binaries.js';

const packages = process.argv.slice(2);
console.log(packages.length > 0 ? await condaPackages(packages) : (await controlPlaneBinaries()).apiServer);
