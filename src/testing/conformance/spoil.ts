import type { Service } from '../../contract/contract.js';
import type { Trial } from './trial.js';

/** Watches one ensure, to learn which annotations the provider reads. */
async function annotationsRead(trial: Trial, service: Service): Promise<Set<string>> {
  const names = new Set(['service.beta.kubernetes.io/load-balancer-source-ranges']);
  const request = trial.request(service);
  request.service.metadata.annotations = new Proxy(request.service.metadata.annotations ?? {}, {
    get(annotations, name) {
      if (typeof name === 'string' && !(name in Object.prototype) && name !== 'toJSON') names.add(name);
      return Reflect.get(annotations, name) as unknown;
    },
  });
  // A provider that clones its argument cannot take a Proxy.
  await trial.outlast(trial.provider.ensureLoadBalancer(request));
  return names;
}

/** Makes the load balancer. Gives the Service with nonsense in the annotations that ensure read but did not store. */
export async function ensureAndSpoil(trial: Trial, service: Service): Promise<Service> {
  const given = { ...service.metadata.annotations };
  await trial.ensure(service);
  const stored = { ...service.metadata.annotations };
  const spoilt = [...(await annotationsRead(trial, service))].filter((name) => given[name] === stored[name]);
  const annotations = { ...stored, ...Object.fromEntries(spoilt.map((name) => [name, '=? not valid'])) };
  return { ...service, metadata: { ...service.metadata, annotations } };
}
