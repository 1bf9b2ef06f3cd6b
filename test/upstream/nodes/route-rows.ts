import { NODES } from '../objects.js';
import { until } from '../until.js';
import { CLUSTER_CIDR, join, joinFully, machineFor, NODE_IP, QUICK_PASSES } from './fleet.js';
import { callsFor, hold, network, type Row, targetOf } from './row.js';

export const ROUTE_ROWS: Record<string, Row> = {
  Polling: {
    isAlone: true,
    async play(side, name) {
      const { counts } = side.cloud.machines;
      side.start([CLUSTER_CIDR], true);
      await until('it lists the routes', () => counts.routes > 0);
      await joinFully(side, name, { ranges: ['10.244.1.0/24'] });
    },
    look: (side) => side.cloud.machines.counts.routes,
    go: 2,
    ours: 1,
  },
  'Slow route': {
    isAlone: true,
    async play(side, name) {
      const held = hold(side, (call) => call.op === 'createRoute' && call.nodeName === 'slow');
      await join(side, 'slow', { ranges: ['10.244.1.0/24'] });
      await join(side, name, { ranges: ['10.244.2.0/24'] });
      side.start(QUICK_PASSES, true);
      await held();
    },
    look: async (side, name) => [targetOf('10.244.2.0/24')(side), await network(side, name)],
    go: ['slow-route', undefined],
    ours: ['slow-route', 'False RouteCreated'],
  },
  'Not initialised': {
    play: (side, name) =>
      join(side, name, { ranges: ['10.244.3.0/24'], annotations: { [NODE_IP]: '198.51.100.1' } }),
    look: targetOf('10.244.3.0/24'),
    go: 'not-initialised',
    ours: undefined,
  },
  'Range reused': {
    isAlone: true,
    async play(side, name) {
      side.cloud.machines.addRoute('10.244.4.0/24', 'gone');
      await join(side, name, { ranges: ['10.244.4.0/24'] });
      side.start(QUICK_PASSES, true);
    },
    look: (side) => callsFor('10.244.4.0/24')(side).sort(),
    go: ['createRoute', 'deleteRoute'],
    ours: ['createRoute'],
  },
  Blackhole: {
    async play(side, name) {
      await joinFully(side, name, { ranges: ['10.244.5.0/24'] });
      side.cloud.machines.addRoute('10.244.5.0/24', name, true);
    },
    look: (side) => callsFor('10.244.5.0/24')(side).slice(1),
    go: ['deleteRoute', 'createRoute'],
    ours: ['createRoute'],
  },
  'Range spelled otherwise': {
    async play(side, name) {
      const cidr = 'fd00:10:0:6::/64';
      await joinFully(side, name, { ranges: [cidr] });
      side.cloud.machines.routes.delete(cidr);
      side.cloud.machines.addRoute(cidr.toUpperCase(), name);
    },
    look: (side) => callsFor('fd00:10:0:6::/64')(side).slice(1).sort(),
    go: ['createRoute', 'deleteRoute'],
    ours: [],
  },
  'One range twice': {
    async play(side, name) {
      await joinFully(side, `${name}-first`, { ranges: ['10.244.7.0/24'] });
      await join(side, name, { ranges: ['10.244.7.0/24'] });
    },
    look: async (side, name) => [callsFor('10.244.7.0/24')(side).length > 3, await network(side, name)],
    go: [true, 'False RouteCreated'],
    ours: [false, 'True NoRouteCreated'],
  },
  'Wider route': {
    play: async (side) => side.cloud.machines.addRoute('10.244.0.0/15', 'vpn'),
    look: targetOf('10.244.0.0/15'),
    go: undefined,
    ours: 'vpn',
  },
  'Route without a target': {
    play: async (side) => side.cloud.machines.addRoute('10.244.8.0/24', ''),
    look: targetOf('10.244.8.0/24'),
    go: undefined,
    ours: '',
  },
  'Route without a Node': {
    async play(side, name) {
      side.cloud.machines.instances.set(name, machineFor(name));
      side.cloud.machines.addRoute('10.244.11.0/24', name);
    },
    look: targetOf('10.244.11.0/24'),
    go: undefined,
    ours: 'route-without-a-node',
  },
  'Range of a lost machine': {
    isAlone: true,
    async play(side, name) {
      side.cloud.machines.addRoute('10.244.12.0/24', 'successor');
      const spec = { providerID: 'recording://lost', podCIDRs: ['10.244.12.0/24'] };
      await side.cluster.create(NODES, {
        metadata: { name },
        spec,
        status: { conditions: [{ type: 'Ready', status: 'True' }] },
      });
      side.start(QUICK_PASSES, true);
      await until('it has made some passes', () => side.cloud.machines.counts.routes > 3);
    },
    look: targetOf('10.244.12.0/24'),
    go: 'range-of-a-lost-machine',
    ours: 'successor',
  },
  'Node without a range': {
    async play(side, name) {
      await joinFully(side, name);
      side.cloud.machines.addRoute('10.244.9.0/24', name);
    },
    look: async (side, name) => [targetOf('10.244.9.0/24')(side), await network(side, name)],
    go: [undefined, 'True NoRouteCreated'],
    ours: ['node-without-a-range', undefined],
  },
  'Range outside the cluster': {
    async play(side, name) {
      const { machines } = side.cloud;
      machines.addRoute('10.9.0.0/24', 'vpn');
      const lists = machines.counts.routes;
      await until('it has read a list with that route', () => machines.counts.routes >= lists + 2);
      await join(side, name, { ranges: ['10.9.0.0/24'] });
    },
    look: targetOf('10.9.0.0/24'),
    go: 'range-outside-the-cluster',
    ours: 'vpn',
  },
  "Plug-in's reason": {
    play: (side, name) =>
      join(side, name, {
        ranges: ['10.244.10.0/24'],
        conditions: [{ type: 'NetworkUnavailable', status: 'False', reason: 'CalicoIsUp' }],
      }),
    look: async (side, name) => [targetOf('10.244.10.0/24')(side), await network(side, name)],
    go: ['plug-in-s-reason', 'False RouteCreated'],
    ours: ['plug-in-s-reason', 'False CalicoIsUp'],
  },
};
