import { describe, expect, it } from 'vitest';
import { helpText, readCommandLine } from '../../../src/cli/flags/command-line.js';
import { DEFAULT_MIGRATION, parseMigrationConfig } from '../../../src/cli/migration-config.js';
import { placeControllers } from '../../../src/cli/placement.js';
import { parseLeaseSettings } from '../../../src/kube/lease/settings.js';
import { parseSettings } from '../../../src/controllers/settings.js';

const read = (line: string) => readCommandLine(line.split(' '));

describe('flags', () => {
  it("reads Go's syntax", () => {
    expect(
      read(
        '--leader-elect=false --cluster_name prod -v=2 --max-retry-delay 1m30s --dry-run --controllers=a --controllers=-b',
      ),
    ).toMatchObject({
      flags: { 'leader-elect': false, v: 2, 'dry-run': true, controllers: ['a', '-b'] },
      settings: { clusterName: 'prod', maxBackoffMs: 90_000 },
    });
  });

  it('has the same defaults as the options', () => {
    expect(read('').settings).toEqual(parseSettings({ clusterName: 'kubernetes' }));
    expect(read('').lease).toEqual(parseLeaseSettings({}));
  });

  it.each([
    ['--leader-elect false', 'write --leader-elect=VALUE'],
    ['--cloud-config --dry-run', '--cloud-config needs a value'],
    ['--cluster-name -dry-run', '--cluster-name needs a value'],
    ['--cluster-name -dry-rnu', '--cluster-name needs a value'],
    ['--cluster-name \u2013dry-run', '--cluster-name needs a value'],
    ['--cloud-provider -leader-elect=false', '--cloud-provider needs a value'],
    ['--feature-gates -v=2', '--feature-gates needs a value'],
    ['--controllers -dry-run', 'holds --dry-run'],
    ['--cluster-name=--dry-run', 'holds --dry-run'],
    ['--cluster-name=a\t--dry-run', 'holds --dry-run'],
    ['--cluster-cidr=10.0.0.0', '"10.0.0.0" is not a CIDR range'],
    ['--secure-port=70000', '--secure-port: "70000" is not a whole number from 0 to 65535'],
    ['--min-retry-delay=5', '--min-retry-delay: "5" is not a duration'],
    ['--min-retry-delay=10m', '--min-retry-delay: must not exceed --max-retry-delay'],
    ['--min-retry-delay=0', '--min-retry-delay: "0" is not a duration from 1ms to 168h'],
    ['--drain-timeout=200h', '--drain-timeout: "200h" is not a duration from 0ms to 168h'],
    ['--cluster-name=', '--cluster-name: "" is not a name'],
    ['--leader-elect-retry-period=0', '--leader-elect-retry-period: "0" is not a duration from 1ms to 24h'],
    [
      '--leader-elect-lease-duration=25h',
      '--leader-elect-lease-duration: "25h" is not a duration from 1ms to 24h',
    ],
    ['--requestheader-client-ca-file=ca.crt', '--requestheader-client-ca-file cannot be honoured'],
    ['--leader-elect-resource-lock=endpoints', 'is not one of leases'],
    ['--output=json', '--output needs --dry-run'],
  ])('refuses %s', (line, complaint) => {
    expect(() => read(line)).toThrow(complaint);
  });

  it('takes a value that starts with a dash where it can be no flag', () => {
    expect(read('--controllers -service,* --kube-api-qps -1 --cluster-name=-a-dry-run')).toMatchObject({
      flags: { controllers: ['-service', '*'], 'kube-api-qps': -1 },
      settings: { clusterName: '-a-dry-run' },
    });
  });

  it('lists the flags of the node and route controllers only in a binary that may run them', () => {
    const lists = (servicesOnly: boolean) =>
      helpText({ name: 'a', servicesOnly }).includes('--cluster-cidr list');
    expect([lists(false), lists(true)]).toEqual([true, false]);
  });

  it('accepts the flags of newer Go managers', () => {
    const line =
      '--concurrent-node-lifecycle-syncs=4 --min-compatibility-version=1.36 --leader-elect-recovery-deadline=1m';
    expect(read(line).ignored).toHaveLength(3);
  });

  it('lets an author take over a Go flag that has no effect, but not one that has', () => {
    const own = { type: 'string', description: '' } as const;
    const flags = { 'cluster-cidr': own };
    const args = ['--cluster-cidr=x', '--profiling', '--node-monitor-period=1s'];
    expect(readCommandLine(args, { flags, servicesOnly: true })).toMatchObject({
      authorFlags: { 'cluster-cidr': 'x' },
      settings: { clusterCIDRs: [] },
      ignored: ['profiling', 'node-monitor-period'],
    });
    expect(() => readCommandLine([], { flags })).toThrow('--cluster-cidr is built in');
    expect(() => readCommandLine([], { flags: { kubeconfig: own } })).toThrow('--kubeconfig is built in');
  });
});

it.each([
  [{ concurrency: 0 }, 'concurrency: expected a whole number from 1 to 1000'],
  [{ callTimeoutMs: '5m' }, 'callTimeoutMs: expected a number of milliseconds from 1ms to 168h'],
  [{ concurency: 1 }, 'concurency: there is no such option'],
  [{ clusterCIDRs: '10.0.0.0/8' }, 'clusterCIDRs: expected a list'],
  [{ minBackoffMs: 1e6 }, 'minBackoffMs: must not exceed maxBackoffMs'],
  [{ nodePredicates: [true] }, 'nodePredicates: expected a list of functions'],
])('refuses the options %j', (options, complaint) => {
  expect(() => parseSettings(options as any)).toThrow(`bad controller option: ${complaint}`);
});

describe('leader migration', () => {
  const withService = (...others: string[]) => ['service-lb-controller', ...others].map((name) => ({ name }));
  const file = (name: string, component: string, version = 'v1') =>
    `apiVersion: controllermanager.config.k8s.io/${version}\r\nkind: LeaderMigrationConfiguration\r\nleaderName: moving\r\nresourceLock: leases\r\ncontrollerLeaders:\r\n  - name: ${name}\r\n    component: ${component}\r\n`;
  const leaseOf = (text: string) =>
    placeControllers(withService(), ['*'], parseMigrationConfig(text)).running.get('service-lb-controller');

  it.each([
    ['service', '*', 'v1alpha1', 'migration'],
    ['service-controller', '"*"', 'v1beta1', 'migration'],
    ['service-lb-controller', 'cloud-controller-manager', 'v1', 'migration'],
    ['service', 'kube-controller-manager', 'v1', undefined],
    ['route', '*', 'v1', 'main'],
  ])(
    'with %s given to %s in %s, runs the service controller under the Lease: %s',
    (name, component, version, lease) => {
      expect(leaseOf(file(name, component, version))).toBe(lease);
    },
  );

  it('refuses a controller that is given to two components under two names', () => {
    const text = `${file('service', '*')}  - { name: service-controller, component: kube-controller-manager }`;
    expect(() => leaseOf(text)).toThrow('is given to both');
  });

  it('does not warn of controllers that the author supplies', () => {
    expect(
      placeControllers(withService('route', 'cloud-node-lifecycle'), ['*'], DEFAULT_MIGRATION).warnings,
    ).toEqual([]);
  });

  it('obeys --controllers by any name, and refuses an unknown one', () => {
    expect([...placeControllers(withService('dns'), ['*', '-service'], undefined).running.keys()]).toEqual([
      'dns',
    ]);
    expect(() => placeControllers(withService(), ['servce'], undefined)).toThrow(
      'the nearest known name is service',
    );
  });
});
