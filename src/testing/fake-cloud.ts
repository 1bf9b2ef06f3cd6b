import type { Cloud, CloudNode, Instance, Instances, Route, Routes } from '../contract/cloud.js';
import { addressFor } from './builders.js';
import { FakeCloudProvider } from './fake-provider.js';

/** Change its fields to stop, move or terminate it. */
export interface FakeMachine {
  state: 'running' | 'stopped' | 'terminated' | 'unmanaged';
  providerID: string;
  addresses: { type: string; address: string }[];
  instanceType?: string;
  zone?: string;
  region?: string;
  labels?: Record<string, string>;
}

export interface FakeCloudCall {
  readonly operation: 'describe' | 'listRoutes' | 'ensureRoute' | 'deleteRoute';
  /** The names of the Nodes that it was given. */
  readonly nodes: readonly string[];
  readonly cidr?: string;
}

interface Fault {
  readonly error: unknown;
  readonly operation: FakeCloudCall['operation'] | undefined;
  remaining: number;
}

const KEPT_CALLS = 10_000;

const schemeOf = (providerID: string): string => /^([^:]*):\/\//.exec(providerID)?.[1] ?? '';

function toInstance(machine: FakeMachine): Instance {
  const { state } = machine;
  return state === 'running' || state === 'stopped' ? { ...structuredClone(machine), state } : { state };
}

/** A whole cloud in memory: machines, routes and load balancers. It carries no traffic. */
export class FakeCloud implements Cloud {
  readonly loadBalancers = new FakeCloudProvider();
  /** By the name of their Node. A machine that is not here is `not-found`, or `unmanaged` if its providerID has a strange scheme. */
  readonly machines = new Map<string, FakeMachine>();
  /** By destination. */
  readonly routeTable = new Map<string, Route>();
  /** The calls to `instances` and `routes`, in order. The last 10,000 at least are kept. */
  readonly calls: FakeCloudCall[] = [];
  readonly #schemes = new Set(['', 'fake']);
  readonly #faults = new Set<Fault>();

  readonly instances: Instances = {
    describe: async ({ nodes, signal }) => {
      this.#begin({ operation: 'describe', nodes: nodes.map(({ name }) => name) }, signal);
      return new Map(nodes.map((node) => [node.name, this.#instanceOf(node)]));
    },
  };

  readonly routes: Routes = {
    list: async ({ signal }) => {
      this.#begin({ operation: 'listRoutes', nodes: [] }, signal);
      return structuredClone([...this.routeTable.values()]);
    },
    ensure: async ({ cidr, node, signal }) => {
      this.#begin({ operation: 'ensureRoute', nodes: [node.name], cidr }, signal);
      this.routeTable.set(cidr, { cidr, nodeName: node.name });
    },
    ensureDeleted: async ({ route: { cidr }, signal }) => {
      this.#begin({ operation: 'deleteRoute', nodes: [], cidr }, signal);
      this.routeTable.delete(cidr);
    },
  };

  /** A running machine, with the providerID and the address that `buildNode` gives a Node of that name. */
  addMachine(name: string, fields: Partial<FakeMachine> = {}): FakeMachine {
    const machine: FakeMachine = {
      state: 'running',
      providerID: `fake://${name}`,
      addresses: [{ type: 'InternalIP', address: addressFor(name) }],
      ...fields,
    };
    this.machines.set(name, machine);
    this.#schemes.add(schemeOf(machine.providerID));
    return machine;
  }

  /** Makes calls to `instances` and `routes` throw before they change anything, until the returned function is called. */
  fail(error: unknown, filter: { operation?: FakeCloudCall['operation']; times?: number } = {}): () => void {
    const fault = { error, operation: filter.operation, remaining: filter.times ?? Infinity };
    this.#faults.add(fault);
    return () => void this.#faults.delete(fault);
  }

  #instanceOf(node: CloudNode): Instance {
    const machine = this.#machineOf(node);
    if (machine) return toInstance(machine);
    return { state: this.#schemes.has(schemeOf(node.providerID)) ? 'not-found' : 'unmanaged' };
  }

  #machineOf({ name, providerID }: CloudNode): FakeMachine | undefined {
    const named = this.machines.get(name);
    if (providerID === '' || named?.providerID === providerID || named?.state === 'unmanaged') return named;
    return [...this.machines.values()].find((machine) => machine.providerID === providerID);
  }

  #begin(call: FakeCloudCall, signal: AbortSignal): void {
    if (this.calls.push(call) > 2 * KEPT_CALLS) this.calls.splice(0, KEPT_CALLS);
    signal.throwIfAborted();
    for (const fault of this.#faults)
      if ((fault.operation ?? call.operation) === call.operation && fault.remaining-- > 0) throw fault.error;
  }
}
