import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll } from 'vitest';
import { condaProgram } from '../binaries.js';
import { lacks } from '../prerequisite.js';
import { freePort, type RunningProcess, startProcess, waitFor } from '../processes.js';
import { Ec2Rules } from './ec2-rules.js';
import { GuardRules } from './guard-rules.js';
import { type Call, formatAnswer, iamActionOf, parseAnswer, parseCall, Refusal } from './query-protocol.js';

const program = await condaProgram('moto_server', ['moto=5.1.22', 'flask', 'flask-cors']);
export const lacksMoto = lacks(program, 'moto', 'install micromamba, mamba or conda');

const VERSIONS = { elb: '2015-12-01', classic: '2012-06-01', ec2: '2016-11-15' };

/** Stands between a call and its effect. It may throw a Refusal. */
export type Interceptor = (call: Call, apply: () => Promise<any>) => Promise<any>;

/** AWS for one suite: moto behind the guard. The tests' own set-up goes to `adminUrl`, and is not recorded. */
export function useAws() {
  let moto: RunningProcess;
  let motoUrl: string;
  let turn: Promise<unknown> = Promise.resolve();

  async function askMoto(action: string, params: Call['params'], api: Call['api'] = 'elb') {
    const scope = `testing/20260101/us-east-1/${api === 'ec2' ? 'ec2' : 'elasticloadbalancing'}/aws4_request`;
    const response = await fetch(motoUrl, {
      method: 'POST',
      headers: { authorization: `AWS4-HMAC-SHA256 Credential=${scope}, SignedHeaders=host, Signature=0` },
      body: new URLSearchParams({ ...params, Action: action, Version: VERSIONS[api] }),
    });
    return parseAnswer({ action, api, params }, response.status, await response.text());
  }

  /** One at a time, because the guard's checks and moto's effects must agree. */
  function apply({ action, api, params }: Call) {
    const rules: any =
      api === 'classic' ? aws.rules.classic : action in aws.ec2Rules ? aws.ec2Rules : aws.rules;
    const rule = rules[action]?.bind(rules);
    const result = turn.then(() => (rule ? rule(params) : askMoto(action, params, api)));
    turn = result.catch(() => {});
    return result;
  }

  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const call = parseCall(body);
    const isAdmin = request.url!.startsWith('/admin');
    if (!isAdmin) aws.calls.push(call);
    if (!isAdmin) aws.everCalled.add(iamActionOf(call));
    const result = await (isAdmin ? apply(call) : aws.intercept(call, () => apply(call))).catch((error) =>
      error instanceof Refusal ? error : new Refusal('GuardFailure', error.stack),
    );
    response
      .writeHead(result instanceof Refusal ? result.status : 200, { 'content-type': 'text/xml' })
      .end(formatAnswer(call, result));
  });

  const aws = {
    url: '',
    adminUrl: '',
    /** moto without the guard, for the services that the guard does not know. */
    motoUrl: () => motoUrl,
    rules: new GuardRules(askMoto),
    ec2Rules: new Ec2Rules(askMoto),
    calls: [] as Call[],
    /** As IAM names them. */
    everCalled: new Set<string>(),
    intercept: ((_, act) => act()) as Interceptor,
    actions: () => aws.calls.map(({ action }) => action),
    changes: () => aws.actions().filter((action) => !action.startsWith('Describe')),
    async reset() {
      await turn;
      await fetch(`${motoUrl}/moto-api/reset`, { method: 'POST' });
      Object.assign(aws, {
        rules: new GuardRules(askMoto),
        ec2Rules: new Ec2Rules(askMoto),
        calls: [],
        intercept: (_: Call, act: any) => act(),
      });
    },
  };

  beforeAll(async () => {
    const port = await freePort();
    motoUrl = `http://127.0.0.1:${port}`;
    moto = startProcess(program!, ['-H', '127.0.0.1', '-p', String(port)], {
      env: { MOTO_EC2_LOAD_DEFAULT_AMIS: 'false', AWS_PROFILE: undefined, AWS_DEFAULT_REGION: undefined },
    });
    await waitFor(() => fetch(`${motoUrl}/moto-api/`), { what: 'moto', timeoutMs: 60_000 });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    aws.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    aws.adminUrl = `${aws.url}/admin`;
  });
  afterAll(async () => {
    server.close().closeAllConnections();
    await moto?.stop('SIGKILL');
  });
  return aws;
}

export type Aws = ReturnType<typeof useAws>;
