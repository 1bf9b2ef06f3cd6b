import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import {
  annotation,
  defaultLoadBalancerName,
  healthCheck,
  InvalidServiceError,
  nodeAddress,
  parseAnnotations,
  sourceRanges,
} from '../../src/index.js';
import { buildRequest, buildService } from '../../src/testing/index.js';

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
