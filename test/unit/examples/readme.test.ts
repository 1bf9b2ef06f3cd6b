import ts from 'typescript';
import { describe, expect, it } from 'vitest';
import * as library from '../../../src/index.js';
import { buildNode, buildService, conformanceCases, startHarness } from '../../../src/testing/index.js';
import { readPage } from '../../support/markdown.js';

const [, printed] = /^```ts\n(.*?)^```/ms.exec(readPage('README.md'))!;
const { outputText } = ts.transpileModule(printed!, {
  compilerOptions: { module: ts.ModuleKind.CommonJS, target: ts.ScriptTarget.ES2022 },
});
const AsyncFunction = (async () => {}).constructor as any;

const balancers = new Map<string, any>();
let made = 0;
const cloud = {
  async upsert(id: string, ports: any[], nodes: string[]) {
    const ip = balancers.get(id)?.ip ?? `192.0.2.${++made}`;
    const targetPorts = ports.map(({ nodePort }) => nodePort);
    balancers.set(id, { ip, ports: ports.map(({ port }) => port), targetPorts, nodes });
    return ip;
  },
  remove: async (id: string) => void balancers.delete(id),
};

/** Runs the README's program, up to the point where it would start the manager. */
async function createProvider() {
  let options: any;
  const modules: any = {
    'kube-ccm': library,
    'kube-ccm/cli': { runCloudControllerManager: (given: any) => (options = given) },
  };
  await new AsyncFunction('require', 'exports', 'cloud', outputText)(
    (name: string) => modules[name],
    {},
    cloud,
  );
  return options.createProvider();
}

describe("the README's provider", () => {
  const inspect = ({ metadata }: library.Service) => balancers.get(metadata.uid);
  for (const { name, run } of conformanceCases({
    createProvider,
    inspect,
    exists: (service) => Boolean(inspect(service)),
  }))
    it(name, run);

  it.each([
    ['spec.loadBalancerSourceRanges', { loadBalancerSourceRanges: ['192.0.2.0/24'] }],
    ['UDP in spec.ports', { ports: [{ port: 53, protocol: 'UDP' }] }],
    ['spec.externalTrafficPolicy', { externalTrafficPolicy: 'Local' }],
    ['spec.ipFamilies', { ipFamilies: ['IPv6'] }],
    ['spec.loadBalancerIP', { loadBalancerIP: '192.0.2.200' }],
  ])('refuses a Service, and names %s', async (field, spec) => {
    const harness = await startHarness({ provider: await createProvider() });
    harness.apply(buildNode(), buildService({ spec }));
    await harness.settle();
    expect(harness.condition('web')).toMatchObject({
      status: 'False',
      message: expect.stringContaining(field),
    });
    expect(balancers.size).toBe(0);
  });
});
