import {
  addressList,
  AUTOSCALER_TAINT,
  EXCLUDE_LABEL,
  node,
  NODES,
  OTHER_CLASS,
  OTHER_FINALIZER,
  portList,
  service,
  SERVICES,
} from './objects.js';
import { Random } from '../support/random.js';
import type { Side } from './side.js';

const NODE_NAMES = ['n1', 'n2', 'n3', 'n4', 'n5'];
/** The cloud answers each of these in a way of its own: see `answerByName`. */
const SERVICE_NAMES = ['vip', 'proxy', 'plain', 'hostname', 'slow', 'elsewhere'];
const EXCLUDING = ['', 'true', 'yes'];
const EXCLUDE_VALUES = [null, null, null, 'false', '0', ...EXCLUDING];

export interface NodeState {
  name: string;
  address: string;
  excluded: boolean;
  tainted: boolean;
  ready: boolean;
  hasProviderID: boolean;
}

export interface ServiceState {
  name: string;
  type: string;
  ports: number[];
  classed: boolean;
  /** Another controller's finalizer keeps it from going away. */
  held: boolean;
  deleting: boolean;
}

/** A change after which the two may differ, by the row of docs/differences.md with that name. */
export type Trigger =
  | { row: 'Node address'; node: string; formerAddress: string }
  | { row: 'Taint removed'; node: string }
  | { row: 'Last node leaving' }
  | { row: 'Status cleared'; service: string };

export interface Step {
  says: string;
  play(side: Side): Promise<unknown>;
  trigger?: Trigger;
}

type Choice = readonly [weight: number, make: () => Step];

export const patch = (path: string, body: object): Step => ({
  says: `patch ${path} ${JSON.stringify(body)}`,
  play: (side) => side.cluster.patch(path, body),
});
const create = (path: string, body: object): Step => ({
  says: `create in ${path} ${JSON.stringify(body)}`,
  play: (side) => side.cluster.create(path, body),
});
export const remove = (path: string): Step => ({
  says: `delete ${path}`,
  play: (side) => side.cluster.delete(path),
});

export const isClaimed = (state: ServiceState) =>
  state.type === 'LoadBalancer' && !state.classed && !state.deleting;

/** Draws changes that are valid for the cluster so far, and tracks what the cluster then holds. */
export class History {
  readonly nodes = new Map<string, NodeState>();
  readonly services = new Map<string, ServiceState>();
  readonly random: Random;
  #serial = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
  }

  next(): Step {
    return this.random.chance(0.5) ? this.#nodeStep() : this.#serviceStep();
  }

  /** Ends the Service's life, or brings it one step nearer to that. */
  end(state: ServiceState): Step {
    const path = `${SERVICES}/${state.name}`;
    if (!state.held || state.deleting) this.services.delete(state.name);
    if (!state.deleting) {
      state.deleting = true;
      return remove(path);
    }
    return {
      says: `remove ${OTHER_FINALIZER} from ${path}`,
      play: (side) =>
        side.cluster.patch(
          path,
          { metadata: { '$deleteFromPrimitiveList/finalizers': [OTHER_FINALIZER] } },
          'strategic-merge-patch',
        ),
    };
  }

  #nodeStep(): Step {
    const name = this.random.pick(NODE_NAMES);
    const state = this.nodes.get(name);
    const address = `192.0.2.${(++this.#serial % 250) + 1}`;
    const label = this.random.pick(EXCLUDE_VALUES);
    const excluded = label !== null && EXCLUDING.includes(label);
    if (!state) {
      this.nodes.set(name, { name, address, excluded, tainted: false, ready: true, hasProviderID: false });
      return create(NODES, node(name, address, label === null ? {} : { [EXCLUDE_LABEL]: label }));
    }

    const path = `${NODES}/${name}`;
    const flag = this.random.chance(0.5);
    const leave = () => {
      this.nodes.delete(name);
      return remove(path);
    };
    const relabel = () => {
      state.excluded = excluded;
      return patch(path, { metadata: { labels: { [EXCLUDE_LABEL]: label } } });
    };
    const toggleTaint = (): Step => {
      state.tainted = !state.tainted;
      if (state.tainted) return patch(path, { spec: { taints: [AUTOSCALER_TAINT] } });
      return { ...patch(path, { spec: { taints: null } }), trigger: { row: 'Taint removed', node: name } };
    };
    const readdress = (): Step => {
      const trigger = { row: 'Node address', node: name, formerAddress: state.address } as const;
      state.address = address;
      return { ...patch(`${path}/status`, { status: { addresses: addressList(address) } }), trigger };
    };
    const identify = () => {
      state.hasProviderID = true;
      return patch(path, { spec: { providerID: `recording://${name}` } });
    };
    const setReady = (): Step => {
      state.ready = flag;
      const conditions = [{ type: 'Ready', status: flag ? 'True' : 'False' }];
      return {
        ...patch(`${path}/status`, { status: { conditions } }),
        trigger: { row: 'Last node leaving' },
      };
    };
    return this.#choose([
      [2, leave],
      [3, relabel],
      [state.tainted ? 8 : 4, toggleTaint],
      [1, readdress],
      [state.hasProviderID ? 0 : 1, identify],
      [1, setReady],
      [1, () => patch(path, { spec: { unschedulable: flag } })],
    ]);
  }

  #serviceStep(): Step {
    const name = this.random.pick(SERVICE_NAMES);
    const state = this.services.get(name);
    const ports = this.random.pick([[80], [443], [80, 443], [53, 80, 8080]]);
    if (!state) return this.#createService(name, ports);
    if (state.deleting) return this.end(state);

    const path = `${SERVICES}/${name}`;
    const isBalanced = state.type === 'LoadBalancer';
    const changePorts = () => {
      state.ports = ports;
      return patch(path, { spec: { ports: portList(...ports) } });
    };
    const changeType = () => {
      state.type = isBalanced ? this.random.pick(['ClusterIP', 'NodePort']) : 'LoadBalancer';
      state.classed = false;
      // The API server refuses source ranges on any other type.
      return patch(path, { spec: { type: state.type, loadBalancerSourceRanges: null } });
    };
    const clearStatus = (): Step => ({
      ...patch(`${path}/status`, { status: { loadBalancer: { ingress: null } } }),
      trigger: { row: 'Status cleared', service: name },
    });
    const spec = this.random.pick([
      { externalTrafficPolicy: 'Local' },
      { externalTrafficPolicy: 'Cluster' },
      { sessionAffinity: 'ClientIP' },
      { loadBalancerSourceRanges: ['203.0.113.0/24'] },
    ]);
    const note = { 'example.com/note': String(++this.#serial) };
    return this.#choose([
      [3, () => this.end(state)],
      [3, changePorts],
      [isBalanced ? 3 : 8, changeType],
      [isBalanced ? 2 : 0, () => patch(path, { spec })],
      [1, () => patch(path, { metadata: { annotations: note } })],
      [isClaimed(state) ? 1 : 0, clearStatus],
    ]);
  }

  #createService(name: string, ports: number[]): Step {
    const type = this.random.chance(0.85) ? 'LoadBalancer' : 'ClusterIP';
    const classed = type === 'LoadBalancer' && this.random.chance(0.15);
    const held = this.random.chance(0.2);
    this.services.set(name, { name, type, ports, classed, held, deleting: false });
    const spec = { type, ports: portList(...ports), loadBalancerClass: classed ? OTHER_CLASS : undefined };
    return create(SERVICES, service(name, spec, held ? { finalizers: [OTHER_FINALIZER] } : {}));
  }

  #choose(choices: Choice[]): Step {
    return this.random.weighted(choices)();
  }
}
