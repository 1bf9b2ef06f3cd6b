import { expect, inject, it } from 'vitest';
import { helpText, readCommandLine } from '../../src/cli/flags/command-line.js';
import { readPage } from '../support/markdown.js';
import { run } from '../support/processes.js';

const SAMPLE_BY_TYPE: Record<string, string> = {
  duration: '30s',
  ip: '127.0.0.1',
  string: 'x',
  strings: 'a,b',
};
const SAMPLE_BY_NAME: Record<string, string> = {
  'cluster-cidr': '10.244.0.0/16',
  'leader-elect-renew-deadline': '12s',
  'leader-elect-resource-lock': 'leases',
  'leader-elect-retry-period': '1s',
  'logging-format': 'text',
  'tls-min-version': 'VersionTLS13',
};

/** Each flag of the peer's --help, as a user would give it. */
async function flagsOfPeer() {
  const help = await run(inject('contenders').go.command[0], ['--help']);
  return [...help.matchAll(/^ {2}(?:-\w, | {4})--([\w-]+)(?: (\S+))?/gm)].map(([, name, type]) => {
    const isBare = type === undefined || type.includes('[=');
    const value = SAMPLE_BY_NAME[name!] ?? SAMPLE_BY_TYPE[type!] ?? '1';
    return { name: name!, args: isBare ? [`--${name}`] : [`--${name}`, value] };
  });
}

it("honours each of the Go peer's flags, warns of it, or refuses it for a documented reason", async () => {
  const documented = readPage('docs/flags.md').split('## Go flags that are refused')[1]!;
  const flags = await flagsOfPeer();
  const honoured: string[] = helpText({ name: 'kube-ccm' }).match(/(?<=^ {2}--)[\w-]+/gm)!;
  const unaccounted = flags.flatMap(({ name, args }) => {
    try {
      return readCommandLine(args).ignored.includes(name) || honoured.includes(name)
        ? []
        : [`--${name} is dropped`];
    } catch (error: any) {
      const isExplained =
        error.message.includes('cannot be honoured: ') && documented.includes(`\`--${name}\``);
      return isExplained ? [] : [error.message];
    }
  });
  expect(flags.length).toBeGreaterThan(75);
  expect(unaccounted).toEqual([]);
});
