import { type CloudNode, type Instances, RetryAfterError } from '../../../src/index.js';
import { sleep, untilAborted } from '../../../src/util/clock.js';
import type { Machine, NodeWorld } from './world.js';

const NOT_FOUND = { state: 'not-found' };
const GARBAGE = [
  undefined,
  null,
  false,
  'terminated',
  { state: 'gone' },
  { state: 'running' },
  new Error('not found'),
];

const shown = ({ state, id, ip }: Machine) => ({
  state,
  providerID: id,
  addresses: [{ type: 'InternalIP', address: ip }],
});

/**
 * The cloud as one process meets it. Its lies are those that the controllers promise to survive: the wrong account
 * for any length of time, a new machine that is invisible for up to five minutes, a machine that vanishes for
 * 20 s, or for as long as its kubelet reports, one false "terminated", a cache that never expires, another
 * machine's answer, hangs, errors and garbage.
 */
export class LyingCloud implements Instances {
  /** The UIDs of the Nodes whose machines this process has been shown. */
  readonly hasShown = new Set<string>();
  private readonly cache = new Map<string, unknown>();

  constructor(
    private readonly world: NodeWorld,
    readonly batchSize: number,
  ) {}

  async describe({ nodes, fresh, signal }: Parameters<Instances['describe']>[0]): Promise<any> {
    const { clock, random, weather } = this.world;
    if (weather.hangs > 0 && random.chance(weather.hangs)) {
      await untilAborted(signal);
      throw signal.reason;
    }
    if (this.fails())
      throw random.pick([
        new Error('500'),
        new RetryAfterError('throttled', { afterMs: 20_000, scope: 'provider' }),
      ]);
    const answers = new Map(nodes.map((node) => [node.name, this.answer(node, fresh)]));
    if (weather.latencyMs > 0) await sleep(clock, 10 * random.next() * weather.latencyMs);
    return answers;
  }

  private fails() {
    const { random, weather } = this.world;
    return weather.cloudFailures > 0 && random.chance(weather.cloudFailures);
  }

  private answer(node: CloudNode, fresh: boolean) {
    const { random, weather, machines } = this.world;
    if (node.providerID.startsWith('other://')) return { state: 'unmanaged' };
    if (this.fails()) return random.pick(GARBAGE);
    if (node.providerID && this.fails()) {
      const others = machines.filter(({ id, state }) => id !== node.providerID && state !== 'terminated');
      if (others.length > 0) return shown(random.pick(others));
    }
    if (!fresh && weather.hasCache && this.cache.has(node.name)) return this.cache.get(node.name);
    const answer = this.lookUp(node);
    this.cache.set(node.name, answer);
    return answer;
  }

  private lookUp({ name, uid, providerID }: CloudNode) {
    const { clock, machines, isAccountWrong } = this.world;
    const now = clock.now();
    const machine = machines.findLast(
      (machine) =>
        machine.visibleAt <= now && (providerID ? machine.id === providerID : machine.name === name),
    );
    if (!machine || isAccountWrong) return NOT_FOUND;
    if (machine.state === 'terminated') return machine.leavesRecord ? { state: 'terminated' } : NOT_FOUND;
    if (machine.glitch === 'due') return ((machine.glitch = 'over'), { state: 'terminated' });
    if (machine.isLost || now < machine.vanishedUntil) return NOT_FOUND;
    if (providerID) this.hasShown.add(uid);
    // As with replicas that are not yet in step: seen once, and then gone again.
    if (machine.flickers && machine.vanishedUntil === 0) machine.vanishedUntil = now + 20_000;
    return shown(machine);
  }
}
