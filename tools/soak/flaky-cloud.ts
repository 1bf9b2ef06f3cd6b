import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from '../../test/support/random.js';
import type { Call, RecordingCloud, Reply } from '../../test/upstream/recording-cloud.js';
import type { Churn, Owner } from './churn.js';

export const FAILURE_RATE = 0.1;
export const LONGEST_CALL_MS = 150;

export const CALL_TIMEOUT_MS = 10_000;
const HANG_RATE = 0.002;

/** Now and then a call outlasts its deadline, and then has no effect. */
export async function mayHang(random: Random): Promise<{ error: string } | undefined> {
  if (!random.chance(HANG_RATE)) return undefined;
  return sleep(CALL_TIMEOUT_MS + 1000, { error: 'the call hung' });
}

export interface FlakyContext {
  readonly churn: Churn;
  readonly random: Random;
  fault(text: string): void;
}

/** Fails one call in ten, before or after its effect, and reports each call that should not have come. */
export class FlakyCloud {
  failures = 0;
  lastCaller: string | undefined;
  readonly #busy = new Map<string, Call>();
  /** The newest port that an ensure has shown, by UID. */
  readonly #seenPorts = new Map<string, number>();

  constructor(
    readonly owner: Owner,
    readonly cloud: RecordingCloud,
    readonly context: FlakyContext,
  ) {
    // Each cloud has a range of its own, so that an address shows whose it is.
    const range = owner === 'pair' ? 18 : 19;
    cloud.statusOf = ({ serial }) => ({
      ingress: [{ ip: `198.${range}.${(serial >> 8) & 255}.${serial & 255}`, ipMode: 'VIP' }],
    });
    cloud.intercept = async (call, apply) => {
      this.lastCaller = call.by;
      this.#judge(call);
      const hang = await mayHang(context.random);
      if (hang) return hang;
      this.#busy.set(call.uid, call);
      await sleep(context.random.next() * LONGEST_CALL_MS);
      this.#busy.delete(call.uid);
      return context.random.chance(FAILURE_RATE) ? this.#fail(apply) : apply();
    };
  }

  #judge({ op, by, name, uid, ports }: Call): void {
    const { churn, fault } = this.context;
    const running = this.#busy.get(uid);
    if (running) fault(`overlap: ${by} sent ${op} for ${name} during the ${running.op} of ${running.by}`);

    if (op === 'delete' && uid === churn.lostService)
      fault(`wrongly deleted: ${by} deleted the balancer of ${name}, which a restore lost`);

    const seenPort = this.#seenPorts.get(uid) ?? 0;
    if (op === 'ensure') this.#seenPorts.set(uid, Math.max(seenPort, ports[0]!));
    // A controller may lag, so a delete is wrong only once it has shown that it knows of the present wish.
    const wanted = churn.services.get(uid);
    if (op !== 'delete' || wanted?.owner !== this.owner) return;
    if (wanted.ownedSincePort === 1 || seenPort >= wanted.ownedSincePort) {
      fault(`wrongly deleted: ${by} deleted the balancer of ${name} (${uid})`);
    }
  }

  #fail(apply: () => Reply): Reply {
    const { random } = this.context;
    this.failures++;
    if (random.chance(0.5)) apply();
    return random.chance(0.2) ? { retryAfterMs: 200 } : { error: 'the cloud is having a bad moment' };
  }
}
