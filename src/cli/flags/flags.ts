import { COMMON_SETTINGS } from '../../controllers/settings.js';
import { LEASE_SETTINGS } from '../../kube/lease/settings.js';
import type { Setting, ValuesOf } from '../../util/settings.js';
import {
  boolean,
  duration,
  file,
  float,
  integer,
  ipAddress,
  list,
  oneOf,
  string,
  type ValueType,
} from '../../util/value-types.js';

// The flags of the command line alone. Those that are options too are declared with the controllers and the Lease.

function flag<Value>(type: ValueType<Value>, fallback: string, help: string): Setting<Value> {
  return { type, default: fallback, help };
}

const general = {
  'cloud-provider': flag(string, '', 'The provider to run. A binary with one provider accepts any name.'),
  'cloud-config': flag(file, '', "The provider's configuration, of at most 1 MiB."),
  controllers: flag(list, '*', 'The controllers to run: * for all, NAME to add one, -NAME to leave one out.'),
  'dry-run': flag(
    boolean,
    'false',
    'Print what would be done and exit. Takes no Lease, opens no port and writes nothing.',
  ),
  output: flag(oneOf('table', 'json'), 'table', 'How --dry-run prints: table or json.'),
  v: flag(integer(0), '0', 'Log verbosity. From 4 up, debug lines are included.'),
  'logging-format': flag(
    oneOf('text', 'json'),
    'text',
    'How logs are written to standard error: text or json.',
  ),
  help: flag(boolean, 'false', 'Print the flags and exit.'),
  version: flag<boolean>(
    { ...boolean, fromText: (text) => text === 'raw' || boolean.fromText(text) },
    'false',
    'Print the version and exit.',
  ),
};

const apiServer = {
  kubeconfig: flag(file, '', "How to reach the API server. Without it, the pod's service account is used."),
  master: flag(string, '', "The API server's address. Overrides the one in the kubeconfig."),
  'kube-api-qps': flag(
    float,
    '0',
    'Requests a second to the API server; 0 or less means no limit. Leases are exempt.',
  ),
  'kube-api-burst': flag(integer(0), '0', 'Requests that may go at once under --kube-api-qps; 0 means 30.'),
  'use-service-account-credentials': flag(
    boolean,
    'false',
    'Make each built-in controller write as its own service account in kube-system.',
  ),
};

const services = {
  'exclude-not-ready-nodes': flag(
    boolean,
    'false',
    'Take NotReady nodes out of load balancers, as before Kubernetes 1.27.',
  ),
};

const leadership = {
  'leader-elect': flag(
    boolean,
    'true',
    'Work only while holding a Lease. Turn it off only for a lone replica.',
  ),
  'leader-elect-resource-lock': flag(oneOf('leases'), 'leases', 'The kind of lock. There is only leases.'),
  'enable-leader-migration': flag(
    boolean,
    'false',
    'Run migrated controllers only while holding the migration Lease too.',
  ),
  'leader-migration-config': flag(file, '', 'A LeaderMigrationConfiguration, in place of the default one.'),
};

const serving = {
  'secure-port': flag(integer(0, 65_535), '10258', 'The HTTPS port for probes and metrics; 0 turns it off.'),
  'bind-address': flag(
    ipAddress,
    '0.0.0.0',
    'The address to listen on. 0.0.0.0 and :: mean all, of both families.',
  ),
  'tls-cert-file': flag(
    file,
    '',
    'The PEM certificate and its chain. Without it, one is self-signed in memory.',
  ),
  'tls-private-key-file': flag(file, '', 'The PEM key of that certificate.'),
  'tls-min-version': flag(
    oneOf('', 'VersionTLS10', 'VersionTLS11', 'VersionTLS12', 'VersionTLS13'),
    'VersionTLS12',
    'VersionTLS12 or VersionTLS13. Older versions are never offered.',
  ),
  'tls-cipher-suites': flag(list, '', 'The cipher suites allowed with TLS 1.2, by their IANA names.'),
  'client-ca-file': flag(file, '', 'Accept client certificates that these authorities signed.'),
  'authentication-kubeconfig': flag(
    file,
    '',
    "For TokenReviews. Without it, the manager's own credentials are used.",
  ),
  'authentication-token-webhook-cache-ttl': flag(
    duration(),
    '10s',
    'How long the answer to a TokenReview is kept.',
  ),
  'authorization-kubeconfig': flag(
    file,
    '',
    "For SubjectAccessReviews. Without it, the manager's own credentials are used.",
  ),
  'authorization-always-allow-paths': flag(
    list,
    '/healthz,/readyz,/livez',
    'Paths open to everyone. A final * matches any ending.',
  ),
  'authorization-webhook-cache-authorized-ttl': flag(duration(), '10s', 'How long a permission is kept.'),
  'authorization-webhook-cache-unauthorized-ttl': flag(duration(), '10s', 'How long a refusal is kept.'),
};

export const FLAG_SECTIONS = {
  General: general,
  'API server': apiServer,
  Controller: { ...COMMON_SETTINGS, ...services },
  Leadership: { ...leadership, ...LEASE_SETTINGS },
  Serving: serving,
};

export const FLAGS = { ...general, ...apiServer, ...services, ...leadership, ...serving };

export type Flags = ValuesOf<typeof FLAGS>;
