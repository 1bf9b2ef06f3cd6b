import { XMLBuilder, XMLParser } from 'fast-xml-parser';

/** One request in AWS's Query protocol. */
export interface Call {
  readonly action: string;
  readonly api: 'elb' | 'classic' | 'ec2';
  readonly params: Record<string, string>;
}

export const iamActionOf = ({ api, action }: Call) =>
  `${api === 'ec2' ? api : 'elasticloadbalancing'}:${action}`;

export class Refusal extends Error {
  constructor(
    readonly code: string,
    message = code,
    readonly status = 400,
  ) {
    super(message);
  }
}

const parser = new XMLParser({
  parseTagValue: false,
  ignoreDeclaration: true,
  isArray: (name) => name === 'member' || name === 'item',
});
const builder = new XMLBuilder();

export function parseCall(body: string): Call {
  const { Action: action, ...params } = Object.fromEntries(new URLSearchParams(body));
  const api = ({ '2015-12-01': 'elb', '2012-06-01': 'classic' } as const)[params.Version!] ?? 'ec2';
  return { action: action!, api, params };
}

/** The members of a list parameter: strings, or objects with the rest of each name as key. */
export function listOf(params: Call['params'], prefix: string): any[] {
  const members: any[] = [];
  for (const [name, value] of Object.entries(params)) {
    const [, index, field] =
      (name.startsWith(`${prefix}.`) &&
        /^(?:member\.)?(\d+)(?:\.(.+))?$/.exec(name.slice(prefix.length + 1))) ||
      [];
    if (index) members[Number(index) - 1] = field ? { ...members[Number(index) - 1], [field]: value } : value;
  }
  return members;
}

/** Gives the result of an answer, or throws its error. */
export function parseAnswer({ action, api }: Call, status: number, xml: string): any {
  const [root] = Object.values<any>(parser.parse(xml));
  if (status === 200) return (api === 'ec2' ? root : root[`${action}Result`]) || {};
  const { Code = 'InternalFailure', Message = xml } = root?.Error ?? root?.Errors?.Error ?? {};
  throw new Refusal(Code, Message, status);
}

export function formatAnswer({ action, api }: Call, result: unknown): string {
  if (!(result instanceof Refusal))
    return builder.build({ [`${action}Response`]: api === 'ec2' ? result : { [`${action}Result`]: result } });
  const error = { Error: { Code: result.code, Message: result.message } };
  return builder.build(api === 'ec2' ? { Response: { Errors: error } } : { ErrorResponse: error });
}
