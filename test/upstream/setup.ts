import type { TestProject } from 'vitest/node';
import { buildGoPeer, buildTwin, type Contender } from './contenders.js';

declare module 'vitest' {
  interface ProvidedContext {
    contenders: { go: Contender; ours: Contender };
  }
}

export default async function setup(project: TestProject): Promise<void> {
  const [go, ours] = await Promise.all([buildGoPeer(), buildTwin()]);
  project.provide('contenders', { go, ours });
}
