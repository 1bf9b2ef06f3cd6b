import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from '../../test/upstream/cluster.js';
import { MAIN_LEASE, NODES, portList, service, SERVICES } from '../../test/upstream/objects.js';
import { bigNode, uninitialisedNode } from './big-node.js';
import { say, withProgress } from './progress.js';
import { cpuSeconds } from './usage.js';

export interface Size {
  readonly nodes: number;
  readonly services: number;
  readonly clusterIPServices?: number;
}

const WORKERS = 8;
const OTHER_NAMESPACE = 'inner';
const EVENTS = '/api/v1/namespaces/default/events';

const numbered = (prefix: string, index: number) => `${prefix}-${String(index).padStart(5, '0')}`;
export const nodeName = (index: number) => numbered('node', index);

async function times(what: string, count: number, act: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const work = async () => {
    while (next < count) await act(next++);
  };
  await withProgress(
    () => `${what}: ${next} of ${count}`,
    Promise.all(Array.from({ length: WORKERS }, work)),
  );
}

/** The cluster that all runs share. Nodes stay from run to run, because they take longest to make. */
export class Stage {
  #nodes = 0;
  #clusterIPServices = 0;
  #extraNodes: string[] = [];

  private constructor(public cluster: Cluster) {}

  static async start(): Promise<Stage> {
    const cluster = await Cluster.start();
    await cluster.create('/api/v1/namespaces', { metadata: { name: OTHER_NAMESPACE } });
    return new Stage(cluster);
  }

  get nodeCount(): number {
    return this.#nodes + this.#extraNodes.length;
  }

  get apiServerCpu(): number {
    return cpuSeconds(this.cluster.plane.apiServer().pid);
  }

  /** Leaves the given size, with Services that no controller has seen. Sizes must not shrink. */
  async set({ nodes, services, clusterIPServices = 0 }: Size): Promise<void> {
    const { cluster } = this;
    if (nodes < this.#nodes || clusterIPServices < this.#clusterIPServices) {
      throw new Error('the sections must run from the smallest cluster to the largest');
    }
    await cluster.delete(MAIN_LEASE);
    const extra = this.#extraNodes.splice(0);
    await times('removing Nodes', extra.length, (index) => cluster.delete(`${NODES}/${extra[index]}`));
    const old = await cluster.services();
    await times('removing Services', old.length, (index) => cluster.forceDelete(old[index].metadata.name));

    if (nodes > this.#nodes) say(`  creating ${nodes - this.#nodes} Nodes`);
    await times('creating Nodes', nodes - this.#nodes, () =>
      cluster.create(NODES, bigNode(nodeName(this.#nodes), this.#nodes++)),
    );
    await this.addServices(services);
    await times('creating ClusterIP Services', clusterIPServices - this.#clusterIPServices, () => {
      const name = numbered('inner', this.#clusterIPServices++);
      const spec = { type: 'ClusterIP', selector: { app: name }, ports: portList(80, 9090) };
      const path = `/api/v1/namespaces/${OTHER_NAMESPACE}/services`;
      return cluster.create(path, service(name, spec, { labels: { app: name } }));
    });
    await this.rest();
  }

  /** Leaves only new Nodes. A new cluster is quicker to make than old Nodes are to delete. `set` cannot follow. */
  async setUninitialised(count: number): Promise<void> {
    await this.cluster.stop();
    this.cluster = await Cluster.start();
    await times('creating Nodes', count, (index) =>
      this.cluster.create(NODES, uninitialisedNode(nodeName(index), index)),
    );
    await this.rest();
  }

  /** The first Nodes each report their Ready condition once, as a kubelet does. */
  postReady(count: number, status: string): Promise<void> {
    const conditions = [{ type: 'Ready', status, lastHeartbeatTime: new Date().toISOString() }];
    return times('posting statuses', count, (index) =>
      this.cluster.patch(
        `${NODES}/${nodeName(index)}/status`,
        { status: { conditions } },
        'strategic-merge-patch',
      ),
    );
  }

  addServices(count: number): Promise<void> {
    return times('creating Services', count, (index) => this.addService(numbered('web', index)));
  }

  addService(name: string): Promise<unknown> {
    return this.cluster.create(
      SERVICES,
      service(name, { selector: { app: name } }, { labels: { app: name } }),
    );
  }

  addNode(): Promise<unknown> {
    const index = this.nodeCount;
    const name = nodeName(index);
    this.#extraNodes.push(name);
    return this.cluster.create(NODES, bigNode(name, index));
  }

  /** Lets the API server finish what the last step left it, for ten seconds at most. */
  async rest(): Promise<void> {
    for (let round = 0; round < 20; round++) {
      const before = this.apiServerCpu;
      await sleep(500);
      if (this.apiServerCpu - before <= 0.05) return;
    }
  }

  async eventCount(): Promise<number> {
    const { items, metadata } = await this.cluster.find(`${EVENTS}?limit=1`);
    return items.length + (metadata.remainingItemCount ?? 0);
  }

  /** All that the API server has answered to lists of Nodes. */
  async listedNodeBytes(): Promise<number> {
    const metrics = await this.cluster.plane.kubectl(['get', '--raw', '/metrics']);
    const sums = metrics.matchAll(
      /^apiserver_response_sizes_sum\{.*resource="nodes".*verb="LIST".* (\S+)$/gm,
    );
    return [...sums].reduce((total, [, bytes]) => total + Number(bytes), 0);
  }

  async nodeBytes(): Promise<number> {
    return JSON.stringify(await this.cluster.find(`${NODES}/${nodeName(0)}`)).length;
  }
}
