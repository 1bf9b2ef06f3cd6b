import { once } from 'node:events';
import { unwatchFile, watchFile } from 'node:fs';
import { createServer, type Server } from 'node:https';
import type { Registry } from 'prom-client';
import type { KubeApi } from '../../kube/api.js';
import { systemClock } from '../../util/clock.js';
import type { Log } from '../../util/log.js';
import type { Flags } from '../flags/flags.js';
import { messageOf } from '../../util/error-text.js';
import { UsageError } from '../usage-error.js';
import { AccessControl } from './access.js';
import { answer, type Health } from './endpoints.js';
import { registerProcessMetrics } from './process-metrics.js';
import { loadTlsOptions } from './tls.js';

export interface ServingOptions {
  readonly flags: Flags;
  readonly apis: { readonly authentication: KubeApi; readonly authorization: KubeApi };
  readonly health: Health;
  readonly registry: Registry;
  readonly log: Log;
}

const FILE_POLL_MS = 2000;

/** Certificates in a mounted Secret are replaced while the pod runs. */
function followCertificates(server: Server, flags: Flags, log: Log): void {
  const reload = (): void => {
    loadTlsOptions(flags)
      .then((options) => {
        server.setSecureContext(options);
        log.info({}, 'Reloaded the certificates');
      })
      .catch((error: unknown) => log.warn({ err: error }, 'Keeping the earlier certificates'));
  };
  for (const path of [flags['tls-cert-file'], flags['tls-private-key-file'], flags['client-ca-file']]) {
    if (path === '') continue;
    watchFile(path, { interval: FILE_POLL_MS, persistent: false }, reload);
    server.once('close', () => unwatchFile(path, reload));
  }
}

/** Serves probes and metrics. Gives a function that stops it. */
export async function startServing({
  flags,
  apis,
  health,
  registry,
  log,
}: ServingOptions): Promise<() => void> {
  const { 'bind-address': address, 'secure-port': port } = flags;
  const endpoints = { access: new AccessControl(apis, flags, systemClock), health, registry, log };
  registerProcessMetrics(registry);
  const server = createServer(
    {
      ...(await loadTlsOptions(flags)),
      requestCert: flags['client-ca-file'] !== '',
      // Probes bring no certificate. One that does not verify just names no user.
      rejectUnauthorized: false,
      handshakeTimeout: 10_000,
      // Longer than the usual scrape interval, so that a scrape costs no handshake.
      keepAliveTimeout: 90_000,
    },
    (request, response) => {
      void answer(request, endpoints).then(({ status, body, headers }) => {
        const plain = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' };
        response.writeHead(status, { ...plain, ...headers }).end(body);
      });
    },
  );
  try {
    // Without a host Node.js listens on both families, as Go does for these two addresses.
    await once(server.listen(port, ['0.0.0.0', '::'].includes(address) ? undefined : address), 'listening');
  } catch (error) {
    throw new UsageError(
      `cannot listen on --bind-address=${address} --secure-port=${port}: ${messageOf(error)}`,
    );
  }
  server.on('error', (error) => log.warn({ err: error }, 'Could not accept a connection'));
  followCertificates(server, flags, log);
  log.info({ address, port }, 'Serving probes and metrics over HTTPS');
  return () => {
    server.close();
    server.closeAllConnections();
  };
}
