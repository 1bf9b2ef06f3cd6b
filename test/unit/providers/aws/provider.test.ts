import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { checkNodeVersion } from '../../../../src/providers/aws/api/sdk.js';
import { readSettings } from '../../../../src/providers/aws/cloud/settings.js';
import { parseConfig } from '../../../../src/providers/aws/config/config.js';
import { overrideFor } from '../../../../src/providers/aws/config/overrides.js';
import { fromRoot } from '../../../support/managers.js';
import { recordingLog } from '../../../support/recording-log.js';

it('reads the INI file as people type it', () => {
  const log = recordingLog();
  const text = `\ufeff; a comment\r\n [global] \r\n zone = "US-east-1a" # where\r\nRouteTableID=rtb-1\r\nVPC =\r\nDisableSecurityGroupIngress=Yes\r\nZnoe=x\r\n[ServiceOverride "1"]\r\nService = ec2\r\nRegion=us-east-1\r\nURL=http://127.0.0.1:1\r\n`;
  expect(parseConfig(text, log)).toMatchObject({
    Zone: 'us-east-1a',
    DisableSecurityGroupIngress: true,
    overrides: [{ Service: 'ec2', URL: 'http://127.0.0.1:1' }],
  });
  expect(log.lines).toMatchObject([{ msg: expect.stringContaining('line 7') }]);
});

it.each([
  ['Zone=us-east-1a', 'line 1 comes before any section'],
  ['[Global]\npassword: s3cret', 'line 2 is neither'],
  ['[Globl]\nZone=x', 'line 2 is in an unknown section'],
  ['[Global]\nVPC=s3cret', '[Global] VPC must look like vpc-0123abcd'],
  ['[Global]\nNLBSecurityGroupMode=On', 'NLBSecurityGroupMode is not one of Managed'],
  ['[Global]\nKubernetesClusterID=a\nKubernetesClusterTag=b', 'differ'],
  ['[ServiceOverride "1"]\nService=ec2\nRegion=us-east-1', '[ServiceOverride "1"] URL must be'],
  ['[Global]\nRoleARN=arn:aws:iam::1:role/a\nSourceARN=s3cret', 'SourceARN must be an ARN'],
  ['#'.repeat(2 ** 20 + 1), 'larger than 1 MiB'],
])('refuses a bad INI file, case %#', (text, complaint) => {
  expect(() => parseConfig(text)).toThrow(complaint);
  expect(() => parseConfig(text)).not.toThrow('s3cret');
});

it("takes the zero values of Go's struct for keys that are not set", () => {
  const texts = [
    'Zone',
    'Region',
    'VPC',
    'SubnetID',
    'RouteTableID',
    'RoleARN',
    'SourceARN',
    'KubernetesClusterTag',
    'KubernetesClusterID',
    'ElbSecurityGroup',
    'NodeIPFamilies',
    'NLBSecurityGroupMode',
    'ClusterServiceLoadBalancerHealthProbeMode',
    'ClusterServiceSharedLoadBalancerHealthProbePath',
    'SupportedTopologyInstanceTypePattern',
  ];
  const others = 'DisableSecurityGroupIngress = false\nClusterServiceSharedLoadBalancerHealthProbePort = 0\n';
  for (const empty of ['', '""'])
    expect(parseConfig(`[Global]\n${others}${texts.map((key) => `${key} = ${empty}\n`).join('')}`)).toEqual(
      parseConfig(''),
    );
});

it('stops with the reason if the AWS SDK needs a newer Node.js', () => {
  const manifestOf = (name: string) =>
    name === '@aws-sdk/core' ? { version: '3.999.0', engines: { node: '>=22.0.0' } } : {};
  expect(() => checkNodeVersion(manifestOf, '20.19.0')).toThrow(
    '@aws-sdk/core 3.999.0 needs Node.js 22, and this is 20.19.0',
  );
  expect(() => checkNodeVersion(manifestOf, '22.12.0')).not.toThrow();
  expect(() => checkNodeVersion(undefined, '16.0.0')).toThrow(/@aws-sdk\/client-ec2 3\.\S+ needs Node.js/);
});

const override = (service: string, more = '') =>
  `[ServiceOverride "${service}"]\nService = ${service}\nRegion = us-east-1\nURL = http://127.0.0.1/${service.replace(/\s+/g, '-')}\n${more}\n`;

it.each([
  [['elasticloadbalancing'], 'elasticloadbalancing', 'elasticloadbalancing'],
  [['Elastic Load Balancing v2'], 'Elastic-Load-Balancing-v2', 'Elastic-Load-Balancing-v2'],
  [['elastic\u00a0load  balancing'], undefined, 'elastic-load-balancing'],
  [['Elastic Load Balancing'], undefined, 'Elastic-Load-Balancing'],
  [
    ['elasticloadbalancing', 'Elastic Load Balancing v2'],
    'Elastic-Load-Balancing-v2',
    'elasticloadbalancing',
  ],
])('gives the overrides %j to the two load balancing APIs', (services, v2, classic) => {
  const log = recordingLog();
  const { overrides } = parseConfig(services.map((service) => override(service)).join(''), log);
  const pathOf = (client: 'elb' | 'classic', region = 'us-east-1') =>
    overrideFor(overrides, client, region)?.URL.split('/').at(-1);
  expect([pathOf('elb'), pathOf('classic'), pathOf('classic', 'us-west-2')]).toEqual([
    v2,
    classic,
    undefined,
  ]);
  expect(log.lines).toEqual([]);
});

it.each([
  [override('ELBv2'), '[ServiceOverride "ELBv2"] of the cloud configuration has no effect'],
  [override('EC2', 'SigningName = compute'), 'SigningName that has no effect'],
  ['[Global]\nSourceARN = x', 'no effect without RoleARN'],
])('warns of a setting that has no effect, case %#', (text, warning) => {
  const log = recordingLog();
  parseConfig(text, log);
  expect(log.lines).toMatchObject([{ msg: expect.stringContaining(warning) }]);
});

it.each([
  [[], ['ipv4'], 0],
  [[''], ['ipv4'], 0],
  [['ipv6', '"ipv4"', 'ipv6'], ['ipv6', 'ipv4'], 0],
  [['IPv6'], ['ipv6'], 1],
  [['ipv4, ipv6'], ['ipv4', 'ipv6'], 1],
])('reads NodeIPFamilies %j, and warns where Go would not have', (values, families, warnings) => {
  const log = recordingLog();
  const text = `[Global]\n${values.map((value) => `NodeIPFamilies = ${value}\n`).join('')}`;
  expect(readSettings(parseConfig(text, log), log).families).toEqual(families);
  expect(log.lines).toHaveLength(warnings);
});

it.each([
  ['NodeIPFamilies = dualstack', 'NodeIPFamilies must be ipv4 or ipv6'],
  ['RouteTableID = rtb-*', 'RouteTableID must look like'],
  ['SupportedTopologyInstanceTypePattern = (p5', 'is not a JavaScript regular expression'],
])('refuses %s, but only in the whole manager', (line, complaint) => {
  const config = parseConfig(`[Global]\n${line}`);
  expect(() => readSettings(config)).toThrow(complaint);
});

it('ships an IAM policy with exactly the calls that the code makes', () => {
  const directory = fromRoot('src/providers/aws/');
  const source = readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => readFileSync(directory + file, 'utf8'))
    .join('');
  const called = [...source.matchAll(/\.(elb|classic|ec2)\(\s*'(\w)(\w+)'/g)].map(
    ([, api, initial, rest]) =>
      `${api === 'ec2' ? api : 'elasticloadbalancing'}:${initial!.toUpperCase()}${rest}`,
  );
  const allowed = JSON.parse(
    readFileSync(fromRoot('examples/aws/iam-policy.json'), 'utf8'),
  ).Statement.flatMap(({ Action }: any) => Action);
  // AWS asks for these on the caller's behalf when it creates a load balancer.
  const implied = [
    'iam:CreateServiceLinkedRole',
    'ec2:DescribeAccountAttributes',
    'ec2:DescribeAddresses',
    'ec2:DescribeInternetGateways',
    'ec2:DescribeVpcs',
    'ec2:GetSecurityGroupsForVpc',
  ];
  expect(new Set(allowed)).toEqual(new Set([...called, ...implied]));
});
