import { isIP } from 'node:net';
import { z } from 'zod';
import type { CloudNode, Instance } from '../../contract/cloud.js';
import { publishable } from '../../util/error-text.js';
import { describeIssues } from '../../util/validation.js';
import { type Failure, verdictOn } from '../../util/verdict.js';
import { isSameMachine } from './node-facts.js';

/** A machine that exists. */
export type Machine = Extract<Instance, { providerID: string }>;

/** The look-up proved nothing. */
export interface Unknown {
  readonly state: 'unknown';
  readonly message: string;
  /** The cloud asked for this wait. */
  readonly retryAfterMs?: number;
}

export type Answer = Instance | Unknown;

export const isMachine = (answer: Answer): answer is Machine =>
  answer.state === 'running' || answer.state === 'stopped';

const optional = <Value>(schema: z.ZodType<Value>): z.ZodType<Value | undefined> =>
  schema.nullish().transform((value) => value ?? undefined);

const addressSchema = z
  .object({
    type: z.enum(['InternalIP', 'ExternalIP', 'Hostname', 'InternalDNS', 'ExternalDNS']),
    address: z.string().regex(/^\S{1,253}$/, 'expected an address'),
  })
  .refine(({ type, address }) => !type.endsWith('IP') || isIP(address) !== 0, {
    path: ['address'],
    message: 'expected an IP address',
  });

const instanceSchema = z.discriminatedUnion('state', [
  z.object({
    state: z.enum(['running', 'stopped']),
    providerID: z.string().regex(/^\S(.{0,1022}\S)?$/, "expected the machine's ID"),
    addresses: z.array(addressSchema).max(1000),
    instanceType: optional(z.string()),
    zone: optional(z.string()),
    region: optional(z.string()),
    labels: optional(z.record(z.string(), z.string().optional())),
  }),
  z.object({ state: z.enum(['terminated', 'not-found', 'unmanaged']) }),
]);

export const unknown = (message: string): Unknown => ({ state: 'unknown', message: publishable(message) });

export function unknownAfter({ message, afterMs }: Failure): Unknown {
  return { state: 'unknown', message, retryAfterMs: afterMs };
}

/**
 * Checks one entry of what `describe` returned, and copies it. A cloud written in JavaScript can return
 * anything.
 */
function checkAnswer(node: CloudNode, given: unknown, ignoresCase?: boolean): Answer {
  if (given === undefined) return unknown("the cloud's answer has no entry under this Node's name");
  if (given instanceof Error) return unknownAfter(verdictOn(given));
  const result = instanceSchema.safeParse(given);
  if (!result.success) return unknown(`the cloud's answer is not valid: ${describeIssues(result.error)}`);
  const instance = result.data as Instance;
  // A look-up by name may have met an earlier machine of that name.
  if (node.providerID === '') return instance.state === 'terminated' ? { state: 'not-found' } : instance;
  if (isMachine(instance) && !isSameMachine(node.providerID, instance.providerID, ignoresCase))
    return unknown(
      `the Node's providerID is ${node.providerID}, but the cloud described ${instance.providerID}`,
    );
  return instance;
}

/** The answers in the order of `nodes`. Throws if what `describe` gave is no Map. */
export function checkAnswers(nodes: readonly CloudNode[], given: unknown, ignoresCase?: boolean): Answer[] {
  const answers = given as Partial<ReadonlyMap<string, unknown>> | null | undefined;
  if (typeof answers?.get !== 'function')
    throw new TypeError('instances.describe must give a Map from Node names to instances');
  return nodes.map((node) => checkAnswer(node, answers.get?.(node.name), ignoresCase));
}
