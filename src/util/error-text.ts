const LIMIT = 1024;
const MAX_MEMBERS = 10;

const SECRETS: readonly [RegExp, string][] = [
  [/(:\/\/)[^\s/@]+@/g, '$1[redacted]@'],
  [/\b(Bearer|Basic) (?=[a-z]*[\d.~+/=_A-Z-])[\w.~+/=-]{8,}/g, '$1 [redacted]'],
  [/([?&][\w-]{0,40}(?:token|key|secret|password|signature|credential)=)[^\s&"']+/gi, '$1[redacted]'],
];

function rawMessage(error: unknown): string {
  if (typeof error !== 'object' || error === null) return String(error);
  const { message, errors, code, name } = error as Record<string, unknown>;
  if (typeof message === 'string' && message !== '') return message;
  // A connection that fails on every address of a host gives an AggregateError with no message.
  if (Array.isArray(errors) && errors[0] instanceof Error) return errors[0].message;
  // Other fields are left out: the errors of HTTP clients hold their request, credentials included.
  return [code, name].find((text) => typeof text === 'string') ?? 'an object without a message';
}

/** Never throws, whatever was thrown. */
export function messageOf(error: unknown): string {
  try {
    return rawMessage(error);
  } catch {
    return 'a value that cannot be printed';
  }
}

/** The error, then its cause, and so on. Ends at a cycle or at a getter that throws. */
export function causeChain(error: unknown): unknown[] {
  const chain = [error];
  try {
    for (let link = error; chain.length < 20; chain.push(link)) {
      link = (link as { cause?: unknown } | undefined)?.cause;
      if (link === undefined || link === null || chain.includes(link)) break;
    }
  } catch {
    // The chain so far will do.
  }
  return chain;
}

/** Text from outside must not add lines or terminal codes to our output, or reverse its direction. */
export function oneLine(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}][\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control} ]*/gu, ' ')
    .trim();
}

/** Fit for a log, an Event or a status: one bounded line, without the usual shapes of credentials. */
export function publishable(text: string): string {
  const line = oneLine(text.slice(0, 4 * LIMIT));
  const clean = SECRETS.reduce((rest, [pattern, mask]) => rest.replace(pattern, mask), line);
  // The round trip replaces half a surrogate pair. The API server would store different text for it.
  return Buffer.from(clean.length > LIMIT ? `${clean.slice(0, LIMIT - 1)}…` : clean).toString();
}

/** The messages along the cause chain, each once. */
export function describeError(error: unknown): string {
  const messages = causeChain(error).map(messageOf);
  return publishable(messages.reduce((text, next) => (text.includes(next) ? text : `${text}: ${next}`)));
}

function detailsOf(error: unknown): Record<string, string> {
  const links = causeChain(error).map((link) => Object(link) as Record<string, unknown>);
  const first = (...names: string[]): unknown =>
    links
      .flatMap((link) => names.map((name) => link[name]))
      .find((value) => /^(string|number)$/.test(typeof value));
  const members = links.flatMap(({ errors }) => (Array.isArray(errors) ? (errors as unknown[]) : []));
  const stacks = links.flatMap(({ stack }) => (typeof stack === 'string' ? stack.split('\n') : []));
  const details = {
    code: first('code'),
    status: first('status', 'statusCode'),
    members: members.slice(0, MAX_MEMBERS).map(describeError).join('; '),
    stack: stacks.filter((line) => /^\s+at /.test(line)).join('\n'),
  };
  const known = Object.entries(details).filter(([, value]) => value !== undefined && value !== '');
  return Object.fromEntries(known.map(([name, value]) => [name, publishable(String(value))]));
}

/** Log fields that help an author find a fault. Nothing else is read: an HTTP client's error holds its request. */
export function errorDetails(error: unknown): Record<string, string> {
  try {
    return detailsOf(error);
  } catch {
    return {};
  }
}
