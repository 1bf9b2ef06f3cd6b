import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(`./src/${path}`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^kube-ccm$/, replacement: source('index.ts') },
      { find: /^kube-ccm\/(cli|testing)$/, replacement: source('$1/index.ts') },
      { find: /^kube-ccm\/(aws|haproxy)$/, replacement: source('providers/$1/index.ts') },
    ],
  },
  test: {
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: 'testing',
      AWS_SECRET_ACCESS_KEY: 'testing',
      AWS_REGION: '',
      AWS_DEFAULT_REGION: '',
      AWS_PROFILE: '',
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    },
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/{unit,simulation}/**/*.test.ts'],
          isolate: false,
          // The default spares a core, which on two leaves every file waiting for the simulation.
          maxWorkers: '100%',
          testTimeout: 30_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          exclude: ['test/system/namespaces/**'],
          globalSetup: 'test/support/build.ts',
          testTimeout: 120_000,
          hookTimeout: 600_000,
          // A file and its servers take turns, so two fill two cores. With more, tests on real time would starve.
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
