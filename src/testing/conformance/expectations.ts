import type { V1Node } from '@kubernetes/client-node';
import type { Service } from '../../contract/contract.js';
import { verdictOn } from '../../util/verdict.js';
import type { Trial } from './trial.js';

export const setText = (items: readonly unknown[]): string =>
  [...new Set(items.map(String))].sort().join(', ') || 'none';

/** Compares as sets. */
export function expectSame(what: string, found: readonly unknown[], wanted: readonly unknown[]): void {
  if (setText(found) !== setText(wanted))
    throw new Error(`${what}: expected ${setText(wanted)}, but the cloud has ${setText(found)}`);
}

export function expectSameAddress(before: string[], after: string[]): void {
  if (before.join() !== after.join())
    throw new Error(`the address changed from ${before.join()} to ${after.join()}`);
}

export async function expectDeletion(trial: Trial, service: Service): Promise<void> {
  await trial.delete(service);
  await trial.expectAbsent(service, 'after delete');
}

export async function expectPorts(trial: Trial, service: Service, when: string): Promise<void> {
  const wanted = service.spec.ports?.map(({ port }) => port) ?? [];
  expectSame(`the ports ${when}`, await trial.inspect(service, 'ports', when), wanted);
}

export async function expectBackends(
  trial: Trial,
  service: Service,
  nodes: readonly V1Node[],
  when: string,
): Promise<void> {
  const nameOf = (backend: string): string =>
    trial.nodes.find(({ status }) => status?.addresses?.some(({ address }) => address === backend))?.metadata
      ?.name ?? backend;
  const found = await trial.inspect(service, 'nodes', when);
  const wanted = trial.request(service, nodes).nodes.map(({ name }) => name);
  expectSame(`the nodes ${when}`, found.map(nameOf), wanted);
}

/** The message with which ensure refused the Service, or undefined if it succeeded. Any other failure is thrown. */
export async function refusalOf(ensuring: Promise<unknown>): Promise<string | undefined> {
  try {
    await ensuring;
    return undefined;
  } catch (error) {
    const { outcome, message } = verdictOn(error);
    if (outcome !== 'invalid') throw error;
    return message;
  }
}

/** `refused` is an edit of `served` that ensure never accepted. */
export async function expectOnlyBackendsToFollow(
  trial: Trial,
  served: Service,
  refused: Service,
): Promise<void> {
  if (!trial.updatesDuringFailure) return;
  for (const nodes of [trial.nodes.slice(1), trial.nodes]) {
    await trial.update(refused, nodes, served);
    await expectBackends(trial, served, nodes, 'after an update');
    await expectPorts(trial, served, 'after an update');
  }
}
