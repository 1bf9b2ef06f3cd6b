import { describe, expect, it } from 'vitest';
import { readCommandLine } from '../../../src/cli/flags/command-line.js';
import { DEFAULT_MIGRATION, parseMigrationConfig } from '../../../src/cli/migration-config.js';
import { placeControllers } from '../../../src/cli/placement.js';
import { controllerSettings, leaseSettings } from '../../../src/cli/flags/settings.js';
import { leaseSettingsSchema } from '../../../src/kube/lease/settings.js';
import { parseSettings } from '../../../src/controllers/service/settings.js';

const flagsOf = (line: string) => readCommandLine(line.split(' ')).flags;

describe('flags', () => {
  it("reads Go's syntax", () => {
    expect(
      flagsOf(
        '--leader-elect=false --cluster_name prod -v=2 --max-retry-delay 1m30s --dry-run --controllers=a --controllers=-b',
      ),
    ).toMatchObject({
      'leader-elect': false,
      'cluster-name': 'prod',
      v: 2,
      'max-retry-delay': 90_000,
      'dry-run': true,
      controllers: ['a', '-b'],
    });
  });

  it('has the same defaults as the options', () => {
    expect(controllerSettings(flagsOf(''))).toEqual(parseSettings({ clusterName: 'kubernetes' }));
    expect(leaseSettings(flagsOf(''))).toEqual(leaseSettingsSchema.parse({}));
  });

  it.each([
    ['--leader-elect false', 'write --leader-elect=VALUE'],
    ['--cloud-config --dry-run', '--cloud-config needs a value'],
    ['--secure-port=70000', '--secure-port: "70000" is not a whole number from 0 to 65535'],
    ['--min-retry-delay=5', '--min-retry-delay: "5" is not a duration'],
    ['--min-retry-delay=10m', '--min-retry-delay: must not exceed --max-retry-delay'],
    ['--min-retry-delay=0', '--min-retry-delay: must be >= 1ms'],
    ['--drain-timeout=200h', '--drain-timeout: must be <= 604800000ms'],
    ['--cluster-name=', '--cluster-name: must not be empty'],
    ['--leader-elect-retry-period=0', '--leader-elect-retry-period: must be > 0ms'],
    ['--leader-elect-lease-duration=25h', '--leader-elect-lease-duration: must not exceed 24 hours'],
    ['--requestheader-client-ca-file=ca.crt', '--requestheader-client-ca-file cannot be honoured'],
    ['--leader-elect-resource-lock=endpoints', 'is not one of leases'],
    ['--output=json', '--output needs --dry-run'],
  ])('refuses %s', (line, complaint) => {
    expect(() => [controllerSettings(flagsOf(line)), leaseSettings(flagsOf(line))]).toThrow(complaint);
  });

  it('lets an author take over a Go flag that has no effect, but not one that has', () => {
    const own = { type: 'string', description: '' } as const;
    expect(readCommandLine(['--cluster-cidr=x', '--profiling'], { 'cluster-cidr': own })).toMatchObject({
      authorFlags: { 'cluster-cidr': 'x' },
      ignored: ['profiling'],
    });
    expect(() => readCommandLine([], { kubeconfig: own })).toThrow('--kubeconfig is built in');
  });
});

describe('leader migration', () => {
  const file = (name: string, component: string, version = 'v1') =>
    `apiVersion: controllermanager.config.k8s.io/${version}\r\nkind: LeaderMigrationConfiguration\r\nleaderName: moving\r\nresourceLock: leases\r\ncontrollerLeaders:\r\n  - name: ${name}\r\n    component: ${component}\r\n`;
  const leaseOf = (text: string) =>
    placeControllers([], ['*'], parseMigrationConfig(text)).running.get('service-lb-controller');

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
    expect(placeControllers(['route', 'cloud-node-lifecycle'], ['*'], DEFAULT_MIGRATION).warnings).toEqual(
      [],
    );
  });

  it('obeys --controllers by any name, and refuses an unknown one', () => {
    expect([...placeControllers(['dns'], ['*', '-service'], undefined).running.keys()]).toEqual(['dns']);
    expect(() => placeControllers([], ['servce'], undefined)).toThrow('the nearest known name is service');
  });
});
