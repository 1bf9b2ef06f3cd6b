import { setTimeout as sleep } from 'node:timers/promises';
import type { MachineCall, MachineReply, RecordingMachines } from '../../test/upstream/recording-machines.js';
import type { Owner } from './churn.js';
import { FAILURE_RATE, type FlakyContext, LONGEST_CALL_MS, mayHang } from './flaky-cloud.js';
import { type Member, ownerOf } from './fleet.js';

const LIE_RATE = 0.03;

/** The instances and routes of one cloud. They fail and lie, and report each call that should not have come. */
export class FlakyMachines {
  failures = 0;
  lies = 0;
  /** Until then the credentials show an empty account. */
  blindUntil = 0;
  readonly #busyRanges = new Set<string>();
  readonly #routed = new WeakSet<Member>();
  readonly #justDenied = new WeakSet<Member>();

  constructor(
    readonly owner: Owner,
    readonly machines: RecordingMachines,
    readonly context: FlakyContext,
  ) {
    const { random, fault } = context;
    machines.intercept = async (call, apply) => {
      const cidr = 'cidr' in call ? call.cidr : '';
      if (this.#busyRanges.has(cidr))
        fault(`overlap: ${call.by} sent ${call.op} for ${cidr} during another call`);
      const hang = await mayHang(random);
      if (hang) return hang;
      if (cidr) this.#busyRanges.add(cidr);
      await sleep(random.next() * LONGEST_CALL_MS);
      this.#busyRanges.delete(cidr);
      if (!random.chance(FAILURE_RATE)) return this.#carryOut(call, apply);
      this.failures++;
      if (random.chance(0.5)) this.#carryOut(call, apply);
      return { error: 'the cloud is having a bad moment' };
    };
  }

  #carryOut(call: MachineCall, apply: () => MachineReply): MachineReply {
    if (call.op === 'instances')
      return { instances: Object.fromEntries(call.nodes.map(({ name }) => [name, this.#describe(name)])) };
    if (this.#isBlind()) return call.op === 'routes' ? { routes: [] } : { error: 'no such route table' };
    const reply = apply();
    if (call.op !== 'routes') this.#judgeRoute(call);
    return reply;
  }

  #isBlind = () => performance.now() < this.blindUntil;

  /** Now and then it denies a live machine, but never twice in a row. */
  #describe(name: string): any {
    const { churn, random } = this.context;
    if (ownerOf(name) !== this.owner) return { state: 'unmanaged' };
    if (this.#isBlind()) return { state: 'gone' };
    const member = churn.fleet.members.get(name);
    if (!member || this.#justDenied.delete(member) || !random.chance(LIE_RATE))
      return churn.fleet.machineOf(name);
    this.#justDenied.add(member);
    this.lies++;
    return { state: 'gone' };
  }

  /** A manager may lag, so a route counts as lost only once its Node has had it. */
  #judgeRoute({ by, op, cidr }: { by: string; op: string; cidr: string }): void {
    const { churn, fault } = this.context;
    const outsider = churn.fleet.outsiders.all.find((candidate) => candidate.cidr === cidr);
    if (op === 'deleteRoute' && outsider && performance.now() < outsider.keepsRouteUntil)
      fault(`route lost: ${by} took ${cidr} from ${outsider.name}, which runs`);
    const member = [...churn.fleet.members.values()].find((candidate) => candidate.cidr === cidr);
    if (!member || ownerOf(member.name) !== this.owner) return;
    if (this.machines.routes.get(cidr)?.nodeName === member.name) this.#routed.add(member);
    else if (this.#routed.has(member))
      fault(`route lost: the ${op} of ${by} took ${cidr} from ${member.name}`);
  }
}
