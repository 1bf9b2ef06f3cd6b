import { defineConfig } from 'vitest/config';
import main from '../../../vitest.config.js';

// test/system/namespaces.test.ts runs each of these files in a network namespace of its own.
export default defineConfig({
  resolve: main.resolve,
  test: {
    include: ['test/system/namespaces/*.test.ts'],
    setupFiles: 'test/system/namespaces/only-loopback.ts',
    env: main.test!.env,
    reporters: 'verbose',
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
