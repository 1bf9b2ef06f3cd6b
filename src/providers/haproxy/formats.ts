// All that is read of what another release may have left: its state file, and its running HAProxy.
//
// state.json has format 1. A running HAProxy has one of two formats:
//   1  Started without -C. Its haproxy.cfg has no "Slots" line. A second master may run beside it.
//   2  Started with -C and its run directory.
import { z } from 'zod';
import { balancerSchema } from './config/balancer.js';
import type { Slots } from './config/slots.js';
import { FILES } from './state/files.js';

export const STATE_FORMAT = 1;

const versioned = z.object({ version: z.number() });
const stateSchema = z.object({
  version: z.literal(STATE_FORMAT),
  clusterName: z.string(),
  balancers: z.array(balancerSchema),
});

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    return undefined;
  }
}

/** Undefined if the text is damaged. Throws if it has a later format. */
export function parseState(path: string, text: string): z.output<typeof stateSchema> | undefined {
  const json = parseJson(text);
  const format = versioned.safeParse(json).data?.version ?? STATE_FORMAT;
  if (format > STATE_FORMAT) {
    throw new Error(
      `${path} has format version ${format}, and this release reads up to ${STATE_FORMAT}; ` +
        'upgrade kube-ccm, or delete the file to have it rebuilt from the cluster',
    );
  }
  return stateSchema.safeParse(json).data;
}

/** What a haproxy.cfg says about itself. Format 1 gives no slots. */
export function readRendered(text = ''): { id: string | undefined; slots: Slots } {
  const slots = /^# Slots: (.+)$/m.exec(text)?.[1]?.split(',') ?? [];
  return {
    id: /^ {2}description (\w+)$/m.exec(text)?.[1],
    slots: slots.map((address) => address || undefined),
  };
}

/** A running HAProxy of any format is recognised by these, so they must never change. */
export function identifyingArguments(configPath: string): string[] {
  return ['-W', '-db', '-S', `unix@${FILES.masterSocket},mode,600`, '-p', FILES.pid, '-f', configPath];
}

/** Undefined for format 1, whose reloads therefore cannot make lost sockets again. */
export function runDirectoryOf(commandLine: string): string | undefined {
  return /\0-C\0([^\0]+)/.exec(commandLine)?.[1];
}

/** In format 1, an earlier master and its workers may hold the ports beside the master that answers. */
export function strayMembers<Member extends { session: number }>(
  members: readonly Member[],
  masterPid: number,
): Member[] {
  return members.filter(({ session }) => session !== masterPid);
}
