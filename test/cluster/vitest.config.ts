import { defineConfig } from 'vitest/config';
import main from '../../vitest.config.js';

// For cluster-main.ts. Each test builds on the one before, so the first failure ends the run.
export default defineConfig({
  resolve: main.resolve,
  test: {
    include: ['test/cluster/*.test.ts'],
    env: main.test!.env,
    reporters: 'verbose',
    bail: 1,
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
  },
});
