import type { SettingTable } from '../../util/settings.js';
import { boolean, duration, integer, string, type ValueType } from '../../util/value-types.js';

function all(type: ValueType<unknown>, names: readonly string[], help = ''): SettingTable {
  return Object.fromEntries(names.map((name) => [name, { type, help, default: '' }]));
}

/** Flags of Go managers that mean nothing here. They are accepted, so that a manifest keeps working. */
export const IGNORED_FLAGS: SettingTable = {
  ...all(boolean, [
    'add-dir-header',
    'allocate-node-cidrs',
    'allow-untagged-cloud',
    'alsologtostderr',
    'authentication-skip-lookup',
    'authentication-tolerate-lookup-failure',
    'contention-profiling',
    'disable-http2-serving',
    'log-json-split-stream',
    'log-text-split-stream',
    'logtostderr',
    'one-output',
    'permit-address-sharing',
    'permit-port-sharing',
    'profiling',
    'skip-headers',
    'skip-log-headers',
    'webhook-disable-http2-serving',
  ]),
  ...all(duration(), [
    'controller-start-interval',
    'leader-elect-recovery-deadline',
    'log-flush-frequency',
    'min-resync-period',
    'node-sync-period',
  ]),
  ...all(integer(), [
    'concurrent-node-lifecycle-syncs',
    'http2-max-streams-per-connection',
    'log-file-max-size',
    'port',
    'webhook-secure-port',
  ]),
  ...all(string, [
    'address',
    'allow-metric-labels',
    'allow-metric-labels-manifest',
    'cert-dir',
    'cidr-allocator-type',
    'disabled-metrics',
    'emulated-version',
    'external-cloud-volume-plugin',
    'feature-gates',
    'kube-api-content-type',
    'log-backtrace-at',
    'log-dir',
    'log-file',
    'log-json-info-buffer-size',
    'log-text-info-buffer-size',
    'min-compatibility-version',
    'show-hidden-metrics-for-version',
    'stderrthreshold',
    'vmodule',
    'webhook-bind-address',
    'webhook-cert-dir',
    'webhook-tls-cert-file',
    'webhook-tls-cipher-suites',
    'webhook-tls-curve-preferences',
    'webhook-tls-min-version',
    'webhook-tls-private-key-file',
    'webhook-tls-sni-cert-key',
    'webhooks',
  ]),
  // Of the tagging controller in cloud-provider-aws.
  ...all(boolean, ['tagging-controller-enable-batching']),
  ...all(integer(), ['tagging-controller-burst-limit', 'tagging-controller-concurrent-node-syncs']),
  ...all(string, ['resources', 'tagging-controller-rate-limit', 'tags']),
};

/** Security settings that cannot be honoured. Going on without them would mislead the operator. */
export const REFUSED_FLAGS: SettingTable = {
  ...all(string, ['tls-sni-cert-key'], 'one certificate serves all names; give it with --tls-cert-file'),
  ...all(string, ['tls-curve-preferences'], 'the key exchanges are those of Node.js; remove the flag'),
  ...all(
    string,
    [
      'requestheader-allowed-names',
      'requestheader-client-ca-file',
      'requestheader-extra-headers-prefix',
      'requestheader-group-headers',
      'requestheader-uid-headers',
      'requestheader-username-headers',
    ],
    'there is no authentication through a front proxy; remove the flag, and scrape with a token or a client certificate',
  ),
};
