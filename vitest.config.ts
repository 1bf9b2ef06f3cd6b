import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(`./src/${path}`, import.meta.url));

const PATIENCE = { testTimeout: 120_000, hookTimeout: 600_000 };
const AWS_FILES = 'test/system/providers/aws/*.test.ts';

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
          ...PATIENCE,
          name: 'aws',
          include: [AWS_FILES],
          // A file and its moto take turns, so two files fill two cores.
          maxWorkers: 2,
          sequence: { groupOrder: 1 },
        },
      },
      {
        extends: true,
        test: {
          ...PATIENCE,
          name: 'system',
          include: ['test/system/**/*.test.ts'],
          exclude: [AWS_FILES, 'test/system/namespaces/**'],
          globalSetup: 'test/support/build.ts',
          // Each file starts servers of its own, and some assert on real time.
          fileParallelism: false,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
