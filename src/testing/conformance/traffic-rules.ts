import type { Service } from '../../contract/contract.js';
import { buildService } from '../builders.js';
import {
  expectBackends,
  expectDeletion,
  expectOnlyBackendsToFollow,
  expectPorts,
  expectSame,
  refusalOf,
  setText,
} from './expectations.js';
import type { Rule } from './rule.js';
import { ensureAndSpoil } from './spoil.js';
import type { Trial } from './trial.js';

async function expectTargetPorts(trial: Trial, service: Service, when: string): Promise<void> {
  const { ports = [] } = service.spec;
  const found = await trial.inspect(service, 'targetPorts', when);
  const podPorts = ports.map(({ targetPort }) => targetPort);
  if (trial.provider.wantsEndpointSlices?.(service) && setText(found) === setText(podPorts)) return;
  const isVip = service.status?.loadBalancer?.ingress?.some(({ ipMode }) => ipMode === 'VIP');
  const wanted = ports.map(({ port, nodePort }) => (isVip ? port : (nodePort ?? 'a refusal')));
  expectSame(`the target ports ${when}, ${isVip ? 'with' : 'without'} ipMode VIP`, found, wanted);
}

/** Where a load balancer listens, and where it sends. */
export const TRAFFIC_RULES: readonly Rule[] = [
  {
    name: 'the ports are there, and follow edits',
    why: 'Ensure must add the listeners that are missing, and remove those that the Service no longer has.',
    async check(trial) {
      const service = trial.service();
      for (const ports of [[18_080], [18_080, 18_443], [18_443]]) {
        trial.edit(service, { ports });
        await trial.ensure(service);
        await expectPorts(trial, service, 'after ensure');
      }
    },
  },
  {
    name: 'traffic goes to the ports that the backends answer on',
    why: "A node answers at its own address only on the nodePort, so send there, and publish ipMode Proxy or a hostname. Under ipMode VIP, packets keep the load balancer's address and port. A pod answers on the port in its EndpointSlice. If you need a nodePort and there is none, throw InvalidServiceError.",
    async check(trial) {
      const service = trial.service();
      for (const ports of [[18_080], [{ port: 18_080, nodePort: 32_767 }, 18_443]]) {
        trial.edit(service, { ports });
        await trial.ensure(service, trial.nodes.slice(0, 1));
        await expectTargetPorts(trial, service, 'after ensure');
      }
      await trial.update(service, trial.nodes);
      await expectTargetPorts(trial, service, 'after an update');
      trial.edit(service, { spec: { allocateLoadBalancerNodePorts: false } });
      if (!(await refusalOf(trial.ensure(service))))
        await expectTargetPorts(trial, service, 'of a Service without node ports');
    },
  },
  {
    name: 'the backends are there, and follow ensure',
    why: 'Nodes may change together with the Service, or while no manager runs. Then only ensure is called, so it must add and remove backends too.',
    async check(trial) {
      const service = trial.service();
      for (const nodes of [trial.nodes.slice(0, 1), trial.nodes, trial.nodes.slice(1), []]) {
        await trial.ensure(service, nodes);
        await expectBackends(trial, service, nodes, 'after ensure');
      }
    },
  },
  {
    name: 'the backends follow updates',
    why: 'An update must add the new nodes, remove the old ones, and leave the ports. The address of an old node may go to a stranger.',
    async check(trial) {
      const service = trial.service();
      await trial.ensure(service, trial.nodes.slice(0, 1));
      for (const nodes of [trial.nodes, trial.nodes.slice(1), [], trial.nodes]) {
        await trial.update(service, nodes);
        await expectBackends(trial, service, nodes, 'after an update');
        await expectPorts(trial, service, 'after an update');
      }
    },
  },
  {
    name: 'an invalid edit changes nothing but the backends',
    why: 'Ensure must refuse a Service before it changes anything. Updates go on meanwhile, after a restart too, unless updatesDuringFailure is false. An update finds the load balancer by the UID, validates nothing, and changes only its backends.',
    async check(trial) {
      const service = trial.service();
      const invalid = await ensureAndSpoil(trial, service);
      trial.edit(invalid, { ports: [18_080, 18_443] });
      await expectOnlyBackendsToFollow(trial, service, invalid);
      await trial.restart();
      // A load balancer that lives in the provider's process has ended with it.
      if (await trial.options.exists(service)) await expectOnlyBackendsToFollow(trial, service, invalid);
      await trial.ensure(service);
      const isRefused = await refusalOf(trial.ensure(invalid, trial.nodes, service));
      await expectPorts(trial, isRefused ? service : invalid, isRefused ? 'after a refusal' : 'after ensure');
    },
  },
  {
    name: 'a Service can change its type and come back',
    why: 'The Service keeps its UID and its annotations. Drop a stored ID in delete, or make a new load balancer when the ID finds none.',
    async check(trial) {
      const service = trial.service();
      const { spec } = service;
      await trial.ensure(service);
      service.spec = buildService({ spec: { type: 'ClusterIP' } }).spec;
      service.status = { loadBalancer: {} };
      await expectDeletion(trial, service);
      service.spec = spec;
      await trial.ensure(service);
      await expectPorts(trial, service, 'after the return');
      await expectBackends(trial, service, trial.nodes, 'after the return');
    },
  },
  {
    name: "a copy of a Service's annotations gives no hold on its load balancer",
    why: 'Users copy manifests, with the IDs that you stored in them. Find the load balancer by the UID, or check that the one that an ID names was made for this UID.',
    async check(trial) {
      const original = trial.service();
      await trial.ensure(original);
      const copy = (name: string): Service =>
        trial.service({ name, ports: [18_443], annotations: original.metadata.annotations });
      async function expectUntouched(when: string): Promise<void> {
        await expectPorts(trial, original, when);
        await expectBackends(trial, original, trial.nodes, when);
      }

      await trial.delete(copy('-deleted'));
      await expectUntouched('of the original, after a copy was deleted');
      // The provider may refuse a copy, so only the original is judged.
      const served = copy('-served');
      if (trial.updatesDuringFailure) await trial.outlast(trial.update(served, trial.nodes.slice(1)));
      await trial.outlast(trial.ensure(served, trial.nodes.slice(1)));
      await expectUntouched('of the original, after a copy was synced');
    },
  },
];
