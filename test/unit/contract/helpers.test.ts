import { renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import {
  annotation,
  canonicalIP,
  credentialFile,
  defaultLoadBalancerName,
  healthCheck,
  InvalidServiceError,
  nodeAddress,
  parseAnnotations,
  pollUntil,
  RetryAfterError,
  sourceRanges,
} from '../../../src/index.js';
import { buildRequest, buildService } from '../../../src/testing/index.js';
import { temporaryDirectory } from '../../support/processes.js';
import { LABELLED, NOT_SELECTORS, SELECTORS } from '../../support/selectors.js';

describe('parseAnnotations', () => {
  const prefix = 'example.com/';
  const schema = z.object({
    internal: annotation.boolean().default(false),
    size: annotation.integer({ min: 1, max: 9 }).optional(),
    'idle-timeout': annotation.duration().optional(),
    ports: annotation.list(annotation.integer()).optional(),
    tags: annotation.map().optional(),
    mode: annotation.enum(['roundRobin', 'source']).optional(),
  });
  const requestWith = (name: string, value: string) =>
    buildRequest({ service: buildService({ annotations: { [prefix + name]: value } }) });

  it.each([
    ['internal', ' TRUE\r\n', true],
    ['internal', 't', true],
    ['internal', '0', false],
    ['size', '\ufeff+3 ', 3],
    ['idle-timeout', '1h 30M', 5_400_000],
    ['idle-timeout', '1.5s', 1500],
    ['ports', '80, 443,\r\n8080,', [80, 443, 8080]],
    ['tags', 'a = b=c, d', { a: 'b=c', d: '' }],
    ['mode', 'ROUNDROBIN', 'roundRobin'],
  ])('reads %s: %j', (name, typed, value) => {
    expect(parseAnnotations(requestWith(name, typed), { prefix, schema })).toEqual({
      internal: false,
      [name]: value,
    });
  });

  it.each([
    ['internal', 'yes', '"yes" is not a boolean; write true or false'],
    ['size', '10', '"10" is not a whole number from 1 to 9'],
    ['idle-timeout', '5 min', '"5 min" is not a duration; write it like 300s or 5m'],
    ['ports', '80,http', 'item 2 of "80,http" is not a whole number'],
    ['tags', '=b', '"=b" is not a list of pairs; write it like key=value,other=value'],
    ['mode', 'a\nb', '"a\\nb" is not one of roundRobin, source'],
  ])('refuses %s: %j', (name, typed, complaint) => {
    const parse = () => parseAnnotations(requestWith(name, typed), { prefix, schema });
    expect(parse).toThrow(new InvalidServiceError(`annotation ${prefix}${name}: ${complaint}`));
  });

  it('refuses a value past the limit', () => {
    expect(() => parseAnnotations(requestWith('tags', 'a'.repeat(20_000)), { prefix, schema })).toThrow(
      'longer than 16384',
    );
  });

  it('reads a name in any letter case', () => {
    expect(parseAnnotations(requestWith('Size', '2'), { prefix, schema }).size).toBe(2);
  });

  it('warns of an unknown name, with the nearest known one', () => {
    const request = requestWith('idel-timeout', '5s');
    parseAnnotations(request, { prefix, schema });
    expect(request.recordedEvents).toEqual([
      {
        type: 'Warning',
        reason: 'UnknownAnnotation',
        message: expect.stringMatching(/idel-timeout.*nearest known name is example.com\/idle-timeout$/),
      },
    ]);
  });

  it('gives one Warning for 3,000 unknown names', () => {
    const annotations = Object.fromEntries(
      Array.from({ length: 3000 }, (_, index) => [`${prefix}x${index}`, '']),
    );
    const request = buildRequest({ service: buildService({ annotations }) });
    parseAnnotations(request, { prefix, schema });
    expect(request.recordedEvents.map(({ message }) => message)).toEqual([
      '3000 annotations are unknown and have no effect: example.com/x0, example.com/x1, example.com/x10 and 2997 more',
    ]);
  });

  describe('with a port in the name', () => {
    const schema = z.object({
      'port-{port}-weights': annotation.byPort(annotation.list(annotation.integer())),
    });
    function parse(named: Record<string, string>) {
      const annotations = Object.fromEntries(
        Object.entries(named).map(([name, text]) => [prefix + name, text]),
      );
      const request = buildRequest({ service: buildService({ ports: [80, 443, 8080], annotations }) });
      const byPort = parseAnnotations(request, { prefix, schema })['port-{port}-weights'];
      return [[...byPort], ...request.recordedEvents.map(({ message }) => message)];
    }

    it('gives a value for each port that has one, and no Warning', () => {
      expect(parse({ 'port-80-weights': '1', 'Port-443-Weights': ' 2, 3' })).toEqual([
        [
          [80, [1]],
          [443, [2, 3]],
        ],
      ]);
    });

    it('names the annotation of a bad value', () => {
      expect(() => parse({ 'port-443-weights': '1,x' })).toThrow(
        'annotation example.com/port-443-weights: item 2 of "1,x" is not a whole number',
      );
    });

    it('warns of a port that the Service lacks, and of a typo', () => {
      expect(parse({ 'port-81-weights': 'x', 'port-443-wieghts': '1' })).toEqual([
        [],
        expect.stringMatching(/port-81-weights .* the Service has no port 81$/),
        expect.stringMatching(/nearest known name is example.com\/port-443-weights$/),
      ]);
    });
  });
});

describe('annotation.labelSelector', () => {
  it.each(SELECTORS)('reads %j', (text, selected) => {
    const matches = annotation.labelSelector().parse(text);
    expect(Object.keys(LABELLED).filter((name) => matches(LABELLED[name]!))).toEqual(selected);
  });

  it.each(NOT_SELECTORS)('refuses %j', (text) => {
    expect(() => annotation.labelSelector().parse(text)).toThrow('is not a label selector');
  });

  it('forgives a trailing comma and the letter case of an operator', () => {
    const matches = annotation.labelSelector().parse('pool IN (edge),\r\n');
    expect([matches({ pool: 'edge' }), matches({ pool: 'Edge' })]).toEqual([true, false]);
  });
});

describe('pollUntil', () => {
  const { signal } = new AbortController();

  it('gives the first answer, even if that is 0', async () => {
    const answers = [undefined, null, false, 0, 1];
    expect(await pollUntil(() => answers.shift(), { signal, intervalMs: 1 })).toBe(0);
  });

  it('ends with the error of the check', async () => {
    await expect(pollUntil(() => Promise.reject(new Error('action failed')), { signal })).rejects.toThrow(
      'action failed',
    );
  });

  it("ends in mid-wait with the signal's reason, and checks no more", async () => {
    const call = new AbortController();
    const check = vi.fn(() => void setImmediate(() => call.abort(new Error('deadline'))));
    await expect(pollUntil(check, call)).rejects.toThrow('deadline');
    expect(check).toHaveBeenCalledOnce();
  });

  it('asks for a retry when its time is up', async () => {
    await expect(
      pollUntil(() => false, { signal, intervalMs: 2, timeoutMs: 5, what: 'action 7' }),
    ).rejects.toEqual(new RetryAfterError('still waiting for action 7', { afterMs: 2 }));
  });

  it('refuses an interval that would spin', async () => {
    await expect(pollUntil(() => false, { signal, intervalMs: NaN })).rejects.toThrow(
      'intervalMs must be above 0',
    );
  });
});

it('reads a credential file again when it changes, and says what is wrong with it', async () => {
  const { path, remove } = temporaryDirectory();
  onTestFinished(remove);
  const file = join(path, 'token');
  const token = credentialFile(file);
  await expect(token()).rejects.toThrow(`credential file ${file}: there is no such file`);
  writeFileSync(file, '\ufefffirst\r\n');
  expect(await token()).toBe('first');
  // As the kubelet swaps a mounted Secret.
  writeFileSync(`${file}.2`, 'other');
  symlinkSync(`${file}.2`, `${file}.link`);
  renameSync(`${file}.link`, file);
  expect(await token()).toBe('other');
  writeFileSync(file, '\n');
  await expect(token()).rejects.toThrow(`credential file ${file}: it is empty`);
});

describe('sourceRanges', () => {
  const annotations = {
    'service.beta.kubernetes.io/load-balancer-source-ranges': ' 192.0.2.9/24, 2001:DB8:0::1/32,',
  };

  it('makes the field canonical, and lets it outrank the annotation', () => {
    const spec = { loadBalancerSourceRanges: [' 10.1.2.3/8 ', '010.0.0.0/8'] };
    expect(sourceRanges(buildService({ spec, annotations }))).toEqual(['10.0.0.0/8']);
  });

  it('reads the annotation', () => {
    expect(sourceRanges(buildService({ annotations }))).toEqual(['192.0.2.0/24', '2001:db8::/32']);
  });

  it("admits all of the Service's families by default", () => {
    expect(sourceRanges(buildService({ spec: { ipFamilies: ['IPv6', 'IPv4'] } }))).toEqual([
      '0.0.0.0/0',
      '::/0',
    ]);
  });

  it.each(['10.0.0.0', '10.0.0.0/33', '10.0/8', 'fe80::1%eth0/64'])('refuses %s', (range) => {
    expect(() => sourceRanges(buildService({ spec: { loadBalancerSourceRanges: [range] } }))).toThrow(
      `"${range}" is not a CIDR range`,
    );
  });
});

it('names a balancer as Go does', () => {
  const service = buildService();
  service.metadata.uid = '01234567-89ab-cdef-0123-456789abcdef';
  expect(defaultLoadBalancerName(service)).toBe('a0123456789abcdef0123456789abcde');
});

it('chooses the health check by traffic policy', () => {
  expect(healthCheck(buildService())).toEqual({ policy: 'Cluster', port: 10256, path: '/healthz' });
  const local = buildService({ spec: { externalTrafficPolicy: 'Local', healthCheckNodePort: 31_000 } });
  expect(healthCheck(local)).toEqual({ policy: 'Local', port: 31_000, path: '/healthz' });
});

it("prefers a node's internal address of the family asked for", () => {
  const addresses = [
    { type: 'ExternalIP', address: '192.0.2.1' },
    { type: 'ExternalIP', address: '2001:db8::1' },
    { type: 'InternalIP', address: '10.0.0.1' },
  ];
  const node = { name: 'a', providerID: '', labels: {}, addresses };
  expect([nodeAddress(node), nodeAddress(node, 'IPv6'), nodeAddress({ ...node, addresses: [] })]).toEqual([
    '10.0.0.1',
    '2001:db8::1',
    undefined,
  ]);
});

it.each([
  ['10.0.0.1', '10.0.0.1'],
  ['FD00:0::01', 'fd00::1'],
  ['::ffff:10.0.0.1', '10.0.0.1'],
  ['::FFFF:a00:1', '10.0.0.1'],
  ['fe80::1%eth0', undefined],
  ['010.0.0.1', undefined],
  ['node-1', undefined],
])('canonicalIP reads %s as %s', (text, expected) => {
  expect(canonicalIP(text)).toBe(expected);
});
