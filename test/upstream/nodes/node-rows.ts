import { setTimeout as sleep } from 'node:timers/promises';
import { addressList, NODES } from '../objects.js';
import {
  hasTaint,
  join,
  joinFully,
  NODE_IP,
  nodeOf,
  outlastStalePasses,
  QUICK_PASSES,
  setReady,
  UNINITIALIZED,
} from './fleet.js';
import { addresses, hold, presence, progress, type Row, warnings } from './row.js';

const EXTERNAL = { type: 'ExternalIP', address: '203.0.113.1' };

export const NODE_ROWS: Record<string, Row> = {
  'Order of writes': {
    async play(side, name) {
      const { resourceVersion } = (await side.cluster.find(NODES)).metadata;
      await joinFully(side, name);
      const query = `watch=1&timeoutSeconds=2&resourceVersion=${resourceVersion}&fieldSelector=metadata.name=${name}`;
      const lines = (await side.cluster.plane.kubectl(['get', '--raw', `${NODES}?${query}`]))
        .trim()
        .split('\n');
      // Go's route controller may write its condition before either.
      const untainted = lines
        .map((line) => JSON.parse(line).object)
        .find((node) => !hasTaint(node, UNINITIALIZED.key));
      return untainted.status.addresses.length > 1 ? 'addresses first' : 'taint first';
    },
    go: 'taint first',
    ours: 'addresses first',
  },
  Batches: {
    isAlone: true,
    async play(side) {
      for (const name of ['a', 'b', 'c']) await join(side, name);
      let largest = 0;
      side.cloud.machines.intercept = (call, apply) => {
        if (call.op === 'instances') largest = Math.max(largest, call.nodes.length);
        return apply();
      };
      side.start(QUICK_PASSES, true);
      await joinFully(side, 'd');
      return largest > 1 ? 'several' : 'one';
    },
    go: 'one',
    ours: 'several',
  },
  Namesake: {
    isAlone: true,
    async play(side, name) {
      const held = hold(side, ({ op }) => op === 'instances');
      await join(side, name, { machine: { providerID: 'recording://old' } });
      side.start(QUICK_PASSES, true);
      const release = await held();
      await side.cluster.delete(`${NODES}/${name}`);
      await join(side, name, { machine: { providerID: 'recording://new' } });
      await sleep(500);
      release();
    },
    look: async (side, name) => (await nodeOf(side, name)).spec.providerID,
    go: 'recording://old',
    ours: 'recording://new',
  },
  'Stopped at joining': {
    play: (side, name) => join(side, name, { machine: { state: 'stopped' } }),
    look: progress,
    go: 'initialised',
    ours: 'tainted',
  },
  'One machine twice': {
    async play(side, name) {
      const machine = { providerID: 'recording://shared' };
      await joinFully(side, `${name}-first`, { machine });
      await join(side, name, { machine });
    },
    look: progress,
    go: 'initialised',
    ours: 'tainted',
  },
  'Wrong node IP': {
    play: (side, name) => join(side, name, { annotations: { [NODE_IP]: '198.51.100.1' } }),
    look: async (side, name) => [await progress(side, name), (await warnings(side, name)).length],
    go: ['tainted', 0],
    ours: ['tainted', 1],
  },
  'Space in the node IP': {
    play: (side, name) => join(side, name, { annotations: { [NODE_IP]: ' 192.0.2.1' } }),
    look: progress,
    go: 'tainted',
    ours: 'initialised',
  },
  'Invalid label': {
    play: (side, name) => join(side, name, { machine: { labels: { 'example.com/owner': 'A Person' } } }),
    look: progress,
    go: 'tainted',
    ours: 'initialised',
  },
  'Repeated address': {
    play: (side, name) => join(side, name, { machine: { addresses: [EXTERNAL, EXTERNAL] } }),
    look: addresses,
    go: 'repeated-address',
    ours: '203.0.113.1,repeated-address',
  },
  'Addresses reordered': {
    async play(side, name) {
      await joinFully(side, name, { machine: { addresses: [...addressList('192.0.2.1'), EXTERNAL] } });
      await outlastStalePasses(side, name);
      side.cloud.machines.instances.get(name)!.addresses.reverse();
    },
    look: addresses,
    go: '192.0.2.1,203.0.113.1,addresses-reordered',
    ours: '203.0.113.1,192.0.2.1,addresses-reordered',
  },
  'No IP address': {
    async play(side, name) {
      await joinFully(side, name);
      await outlastStalePasses(side, name);
      side.cloud.machines.instances.get(name)!.addresses = [{ type: 'Hostname', address: name }];
    },
    look: addresses,
    go: 'no-ip-address',
    ours: '192.0.2.1,no-ip-address',
  },
  'Opt-out label': {
    play: (side, name) => join(side, name, { labels: { 'kube-ccm/unmanaged': 'true' } }),
    look: progress,
    go: 'initialised',
    ours: 'tainted',
  },
  'Machine gone': {
    async play(side, name) {
      await joinFully(side, name);
      await setReady(side, name, false);
      side.cloud.machines.instances.delete(name);
      const since = performance.now();
      while (await nodeOf(side, name)) await sleep(250);
      return performance.now() - since < 39_000 ? 'sooner' : 'after 40 s';
    },
    go: 'sooner',
    ours: 'after 40 s',
  },
  'Kubelet alive': {
    async play(side, name) {
      await joinFully(side, name);
      const renewTime = new Date().toISOString().replace('Z', '000Z');
      const lease = { metadata: { name }, spec: { renewTime, leaseDurationSeconds: 600 } };
      await side.cluster.create('/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases', lease);
      await setReady(side, name, false);
      side.cloud.machines.instances.delete(name);
    },
    look: async (side, name) => [
      await presence(side, name),
      (await warnings(side, name)).includes('NodeNotDeleted'),
    ],
    go: ['deleted', false],
    ours: ['kept', true],
  },
  'Machine not visible yet': {
    async play(side, name) {
      await join(side, name, { machine: null, isReady: false });
      await sleep(10_000);
    },
    look: presence,
    go: 'deleted',
    ours: 'kept',
  },
  'Wrong account': {
    isAlone: true,
    async play(side, name) {
      side.start(QUICK_PASSES, true);
      for (const each of [name, 'ready']) await joinFully(side, each);
      side.cloud.machines.instances.clear();
      await setReady(side, name, false);
    },
    look: async (side, name) => [
      await presence(side, name),
      (await warnings(side, name)).includes('NodeNotDeleted'),
    ],
    go: ['deleted', false],
    ours: ['kept', true],
  },
};
