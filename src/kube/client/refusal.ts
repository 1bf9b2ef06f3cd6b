import { publishable } from '../../util/error-text.js';
import { ApiError, type ApiRequest } from '../api.js';
import { isProtobuf, Message } from '../protobuf.js';

export type Target = Pick<ApiRequest, 'resource' | 'subresource' | 'isPlainMerge'> & {
  readonly verb: string;
};

interface Status {
  /** It is the API server's own answer, and not that of something in front of it. */
  readonly kind?: string;
  readonly message?: string;
  readonly details?: { readonly causes?: readonly { field?: string }[]; readonly retryAfterSeconds?: number };
}

const MAX_RETRY_AFTER_MS = 60_000;

/** In the words of an RBAC rule, such as `patch services/status`. */
export function describeTarget({ verb, resource, subresource }: Target): string {
  const group = resource.group === '' ? '' : `.${resource.group}`;
  return `${verb} ${resource.plural}${group}${subresource ? `/${subresource}` : ''}`;
}

function protobufMessage(status: Message): string {
  while (status.next()) if (status.field === 3) return status.text();
  return '';
}

/** Proxies answer with HTML or plain text, so the body need not be a Status. */
export function parseStatus(bytes: Buffer): Status {
  const body = bytes.toString();
  try {
    if (isProtobuf(bytes)) return { kind: 'Status', message: protobufMessage(Message.unwrap(bytes)) };
    const status = JSON.parse(body) as Status | null;
    if (typeof status?.message === 'string') return status;
  } catch {
    // It is shown as it is.
  }
  return { message: body.slice(0, 200) };
}

// The authorizer's own sentence, from its start. An admission policy says 403 too, in any words it likes.
const NOT_AUTHORIZED =
  /^(?:\S+(?: "[^"]*")? is )?forbidden: User "((?:[^"\\]|\\.)*)" cannot (\S+) resource "([^"]*)" in API group "/;

function explain(action: string, code: number, message: string): string {
  if (code === 401) return `cannot ${action}: the API server does not accept the credentials (401)`;
  const [, user, verb, resource] = (code === 403 && NOT_AUTHORIZED.exec(message)) || [];
  if (user === undefined) return `cannot ${action}: the API server answered ${code}: ${message}`;
  if (user === 'system:anonymous') {
    return (
      `cannot ${action}: no credentials were sent; none go over plain HTTP, ` +
      'and client-node ignores tokenFile, so use loadKubeConfig()'
    );
  }
  const right = verb === 'impersonate' ? `impersonate ${resource}` : action;
  return `missing the right to ${right}; add it to the controller's role (${message})`;
}

export function refusal(target: Target, code: number, status: Status, retryAfter?: string): ApiError {
  if (code === 404 && ['list', 'watch'].includes(target.verb)) {
    const cause = `the API server serves no such resource at ${target.resource.version} (404)`;
    const wayOut = 'check its apiVersion and plural name, and install its CustomResourceDefinition';
    return new ApiError(`cannot ${describeTarget(target)}: ${cause}; ${wayOut}`, code);
  }
  const text = explain(describeTarget(target), code, status.message ?? '');
  const seconds = Number(retryAfter ?? status.details?.retryAfterSeconds);
  // A gateway without a route says 404 too, which tells nothing about the object.
  const meaning = code === 404 && status.kind !== 'Status' ? 502 : code;
  return new ApiError(publishable(text), meaning, {
    fields: status.details?.causes?.flatMap((cause) => cause.field ?? []),
    retryAfterMs: seconds >= 0 ? Math.min(seconds * 1000, MAX_RETRY_AFTER_MS) : undefined,
  });
}
