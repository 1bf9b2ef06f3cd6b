import type { V1ServicePort } from '@kubernetes/client-node';
import type { CloudProvider, Service } from '../../contract/contract.js';
import type { ConformanceOptions } from './options.js';
import type { Trial } from './trial.js';

export interface Rule {
  readonly name: string;
  /** What the controller relies on, and what goes wrong otherwise. */
  readonly why: string;
  /** The entry of the option `features` that asks for it. */
  readonly feature?: NonNullable<ConformanceOptions['features']>[number];
  /** Whether the provider's own declarations ask for it. */
  isDeclared?(provider: CloudProvider): boolean;
  check(trial: Trial): Promise<void>;
}

export function expectSameAddress(before: string[], after: string[]): void {
  if (before.join() !== after.join())
    throw new Error(`the address changed from ${before.join()} to ${after.join()}`);
}

/** Compares as sets. */
export function expectSame(what: string, found: readonly unknown[], wanted: readonly unknown[]): void {
  const [has, needs] = [found, wanted].map((items) => [...new Set(items.map(String))].sort().join(', '));
  if (has !== needs)
    throw new Error(`${what}: expected ${needs || 'none'}, but the cloud has ${has || 'none'}`);
}

export async function expectDeletion(trial: Trial, service: Service): Promise<void> {
  await trial.delete(service);
  await trial.expectAbsent(service, 'after delete');
}

export async function expectLifecycle(trial: Trial, ports: V1ServicePort[]): Promise<void> {
  const service = trial.service({ ports });
  await trial.ensure(service);
  await trial.expectPresent(service, 'after ensure');
  await expectPorts(trial, service, 'after ensure');
  await expectDeletion(trial, service);
}

export async function expectPorts(trial: Trial, service: Service, when: string): Promise<void> {
  const { ports = [] } = service.spec;
  const found = await trial.inspect(service, when);
  if (found)
    expectSame(
      `the ports ${when}`,
      found.ports,
      ports.map(({ port }) => port),
    );
  if (found?.protocols)
    expectSame(
      `the protocols ${when}`,
      found.protocols.map((name) => name.toUpperCase()),
      ports.map(({ protocol }) => protocol),
    );
}

export async function expectBackends(
  trial: Trial,
  service: Service,
  nodes: Trial['nodes'],
  when: string,
): Promise<void> {
  const request = trial.request(service, nodes);
  // Pods are behind such a load balancer, not nodes.
  if (request.endpointSlices) return;
  const found = await trial.inspect(service, when);
  if (found)
    expectSame(
      `the nodes ${when}`,
      found.nodes,
      request.nodes.map(({ name }) => name),
    );
}
