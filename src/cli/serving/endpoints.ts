import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import type { Registry } from 'prom-client';
import type { Log } from '../../util/log.js';
import { type AccessControl, ANONYMOUS, type User } from './access.js';
import { TooManyReviewsError } from './review-cache.js';

export interface Health {
  isLive(): boolean;
  whyNotReady(): string | undefined;
}

export interface Reply {
  readonly status: number;
  readonly body: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export interface Endpoints {
  readonly access: AccessControl;
  readonly health: Health;
  readonly registry: Registry;
  readonly log: Log;
}

const verdict = (complaint: string | undefined): Reply =>
  complaint === undefined ? { status: 200, body: 'ok' } : { status: 500, body: `${complaint}\n` };

const liveness = ({ health }: Endpoints): Reply =>
  verdict(health.isLive() ? undefined : 'the controller makes no progress');

const ROUTES = new Map<string, (endpoints: Endpoints) => Reply | Promise<Reply>>([
  ['/healthz', liveness],
  ['/livez', liveness],
  ['/readyz', ({ health }) => verdict(health.whyNotReady())],
  [
    '/metrics',
    async ({ registry }) => ({
      status: 200,
      body: await registry.metrics(),
      headers: { 'content-type': registry.contentType },
    }),
  ],
]);

function certificateUser(socket: TLSSocket): User | undefined {
  if (!socket.authorized) return undefined;
  const { subject } = socket.getPeerCertificate() as {
    subject?: Record<string, string | string[] | undefined>;
  };
  const username = [subject?.CN ?? []].flat().at(-1);
  return username ? { username, groups: [subject?.O ?? [], 'system:authenticated'].flat() } : undefined;
}

async function refusal(
  request: IncomingMessage,
  path: string,
  { access, log }: Endpoints,
): Promise<Reply | undefined> {
  if (access.isOpen(path)) return undefined;
  const token = /^bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  try {
    const user =
      certificateUser(request.socket as TLSSocket) ?? (token ? await access.userOf(token) : ANONYMOUS);
    if (!user)
      return { status: 401, body: 'the token is not valid\n', headers: { 'www-authenticate': 'Bearer' } };
    if (await access.mayGet(user, path)) return undefined;
    return { status: 403, body: `user ${JSON.stringify(user.username)} may not get ${path}\n` };
  } catch (error) {
    // Not logged: a flood would fill the log instead.
    if (error instanceof TooManyReviewsError)
      return { status: 429, body: 'too many callers are being checked\n', headers: { 'retry-after': '1' } };
    log.warn({ err: error, path }, 'Refused a request, because its access could not be checked');
    return { status: token ? 401 : 403, body: "access could not be checked; see the manager's log\n" };
  }
}

export async function answer(request: IncomingMessage, endpoints: Endpoints): Promise<Reply> {
  const [path = ''] = (request.url ?? '').split('?');
  const route = ROUTES.get(path);
  if (!route) return { status: 404, body: `not found; try ${[...ROUTES.keys()].join(', ')}\n` };
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    return { status: 405, body: 'only GET is served\n', headers: { allow: 'GET, HEAD' } };
  }
  try {
    return (await refusal(request, path, endpoints)) ?? (await route(endpoints));
  } catch (error) {
    endpoints.log.error({ err: error, path }, 'Could not answer a request');
    return { status: 500, body: "internal error; see the manager's log\n" };
  }
}
