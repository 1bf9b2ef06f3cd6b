import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import type { ControlPlane } from '../../support/control-plane.js';

export interface Stage {
  readonly plane: ControlPlane;
  /** Each is `host:port`. `plain` speaks HTTP, and takes the Authorization header for the user's name. */
  readonly at: Record<'http' | 'https' | 'socks' | 'plain', string | undefined>;
  /** The path of the certificate that signed the one for the name chained.test. */
  readonly intermediate: string;
  /** Gives the path. A kubeconfig finds the file by its name alone. */
  write(name: string, text: string): string;
}

export interface Setting {
  readonly path?: string;
  readonly master?: string;
  readonly env?: Record<string, string>;
}

/** Who the server takes us for and by which proxy we came, or our words for the refusal. */
export type Outcome = { user: object; via?: string } | RegExp;

export const V1 = 'client.authentication.k8s.io/v1';
/** Only the test's proxies know this name. */
export const HIDDEN_HOST = 'api.kube-ccm.invalid';

const admin = { user: { username: 'admin' } };
const ada = { user: { username: 'ada' } };
const nobody = { user: { username: 'nobody' } };
const NO_CA = { 'certificate-authority-data': undefined };

export const asAdmin = ({ plane }: Stage, cluster?: object, user?: object) => ({
  path: plane.writeKubeconfig({ token: plane.adminToken, ...user }, cluster),
});

const asUser = ({ plane }: Stage, user: object) => ({ path: plane.writeKubeconfig(user) });

export const named = ({ plane }: Stage, host: string) => ({
  server: `https://${host}:${plane.port}`,
  'tls-server-name': 'localhost',
});

function certificate({ plane }: Stage) {
  const { cert, key } = plane.authority.issue('ada');
  return { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) };
}

/** A plugin that reads its input to the end, and prints the answer. */
export function plugin({ plane, write }: Stage, exec: object = {}, answer: object = {}) {
  const whole = { apiVersion: V1, kind: 'ExecCredential', status: { token: plane.adminToken }, ...answer };
  write('plugin', '#!/bin/sh\ncat >/dev/null\nprintf %s "$1$ANSWER"\n');
  const env = [{ name: 'ANSWER', value: JSON.stringify(whole) }];
  return { exec: { apiVersion: V1, command: './plugin', interactiveMode: 'Never', env, ...exec } };
}

function edited(stage: Stage, edit: (config: any) => unknown) {
  const config = JSON.parse(readFileSync(stage.plane.kubeconfig, 'utf8'));
  edit(config);
  return { path: stage.write('edited', JSON.stringify(config)) };
}

const yaml = ({ plane, write }: Stage, cluster: string, end = '') => ({
  path: write(
    'typed.yaml',
    `current-context: c
contexts: [{ name: c, context: { cluster: c, user: u } }]
users:
  - { name: first, user: &shared { token: ${plane.adminToken} } }
  - { name: u, user: { <<: *shared } }
clusters: [{ name: c, cluster: { server: "${plane.url}", ${cluster} } }]
${end}`,
  ),
});

const behind = (stage: Stage, host: string, env: Record<string, string>) => ({
  ...asAdmin(stage, named(stage, host)),
  env,
});

// 0.0.0.0 reaches the server on loopback, yet is no loopback address, so a proxy applies to it.
const withNoProxy = (stage: Stage, list: string) =>
  behind(stage, '0.0.0.0', { HTTPS_PROXY: `http://${stage.at.http}`, NO_PROXY: list });

const withProxyUrl = (stage: Stage, url: string) =>
  asAdmin(stage, { ...named(stage, HIDDEN_HOST), 'proxy-url': url });

const listing = (...paths: string[]) => ({ env: { KUBECONFIG: paths.join(delimiter) } });

// prettier-ignore
export const TABLE: [name: string, setting: (stage: Stage) => Setting, outcome: Outcome][] = [
  ['a token', (s) => asAdmin(s), admin],
  ['a tokenFile, which outranks a token', (s) => (s.write('t', `${s.plane.adminToken}\n`), asUser(s, { token: 'old', tokenFile: 't' })), admin],
  ['a token beside a missing tokenFile', (s) => asAdmin(s, {}, { tokenFile: 'missing' }), admin],
  ['a missing tokenFile', (s) => asUser(s, { tokenFile: 'missing' }), /tokenFile .*missing: there is no such file/],
  ['an empty tokenFile', (s) => asUser(s, { tokenFile: s.write('t', '\n') }), /it is empty/],
  ['a token and a password', (s) => asAdmin(s, {}, { username: 'a', password: 'b' }), /a token or a username/],
  ['a client certificate', (s) => asUser(s, certificate(s)), ada],
  ['a client certificate in files', (s) => {
    const { cert, key } = s.plane.authority.issue('ada');
    s.write('ada.pem', cert + key);
    return asUser(s, { 'client-certificate': 'ada.pem', 'client-key': 'ada.pem' });
  }, ada],
  ['a certificate without its key', (s) => asUser(s, { ...certificate(s), 'client-key-data': '' }), /needs client-key/],
  ['a certificate with another key', (s) => asUser(s, { ...certificate(s), 'client-key-data': certificate(s)['client-key-data'] }), /mismatch/],
  ['a key as a file and as data', (s) => asUser(s, { ...certificate(s), 'client-key': 'ca.crt' }), /client-key or client-key-data, not both/],

  ['a CA file', (s) => asAdmin(s, { ...NO_CA, 'certificate-authority': 'ca.crt' }), admin],
  ['a CA file that holds only an intermediate', (s) => asAdmin(s, { ...NO_CA, 'certificate-authority': s.intermediate, 'tls-server-name': 'chained.test' }), admin],
  ['an intermediate that did not sign the server', (s) => asAdmin(s, { ...NO_CA, 'certificate-authority': s.intermediate }), /verify|issuer/],
  ['a CA as a file and as data', (s) => asAdmin(s, { 'certificate-authority': 'ca.crt' }), /not both/],
  ['a CA that is no certificate', (s) => asAdmin(s, { 'certificate-authority-data': btoa('text') }), /not the base64 of a certificate/],
  ['no CA', (s) => asAdmin(s, NO_CA), /certificate/],
  ['insecure-skip-tls-verify', (s) => asAdmin(s, { ...NO_CA, 'insecure-skip-tls-verify': true }), admin],
  ['a CA beside insecure-skip-tls-verify', (s) => asAdmin(s, { 'insecure-skip-tls-verify': true }), /or insecure-skip-tls-verify, not both/],
  ['a tls-server-name that the server lacks', (s) => asAdmin(s, { 'tls-server-name': 'other' }), /altnames/],
  ['an address as tls-server-name', (s) => asAdmin(s, { ...named(s, '0.0.0.0'), 'tls-server-name': '127.0.0.1' }), admin],
  ['--master, which drops tls-server-name', (s) => ({ ...asAdmin(s, { 'tls-server-name': 'other' }), master: s.plane.url }), admin],

  ['plain HTTP, which gets no token', (s) => asAdmin(s, { server: `http://${s.at.plain}` }), nobody],
  ['--master with plain HTTP', (s) => ({ ...asAdmin(s), master: `HTTP://${s.at.plain}` }), nobody],
  ['plain HTTP and a password', (s) => ({ ...asUser(s, { username: 'a', password: 'b' }), master: `http://${s.at.plain}` }), nobody],
  ['plain HTTP and a plugin', (s) => ({ ...asUser(s, plugin(s)), master: `http://${s.at.plain}` }), nobody],
  ['--master without a scheme', (s) => ({ master: s.at.plain }), nobody],

  ['impersonation', (s) => asAdmin(s, {}, { as: 'zoë', 'as-uid': '7', 'as-groups': ['a,b', 'c'], 'as-user-extra': { 'example.com/(x) y': ['1', '2'] } }),
    { user: { username: 'zoë', uid: '7', groups: ['a,b', 'c', 'system:authenticated'], extra: { 'example.com/(x) y': ['1', '2'] } } }],
  ['as-groups without as', (s) => asAdmin(s, {}, { 'as-groups': ['a'] }), /need a user in "as"/],
  ['impersonation without the right', (s) => asUser(s, { ...certificate(s), as: 'admin' }), /missing the right to impersonate users/],
  ['a line break in as', (s) => asAdmin(s, {}, { as: 'a\r\nimpersonate-group: b' }), /not one line/],

  ['a plugin that reads its input', (s) => asUser(s, plugin(s)), admin],
  ['a v1beta1 plugin with an argument', (s) => asUser(s, plugin(s, { apiVersion: `${V1}beta1`, interactiveMode: undefined, env: null, args: [`{"apiVersion":"${V1}beta1","status":{"token":"${s.plane.adminToken}"}}`] })), admin],
  ['a plugin that gives a certificate', (s) => {
    const { cert, key } = s.plane.authority.issue('ada');
    return asUser(s, plugin(s, {}, { status: { clientCertificateData: cert, clientKeyData: key } }));
  }, ada],
  ['a token, which outranks a plugin', (s) => asAdmin(s, {}, plugin(s, { command: 'false' })), admin],
  ['a certificate, which outranks a plugin', (s) => asUser(s, { ...certificate(s), ...plugin(s, { command: 'false' }) }), ada],
  ['a plugin that fails', (s) => asUser(s, plugin(s, { command: 'sh', args: ['-c', 'echo log in first >&2; exit 3'] })), /plugin sh failed with 3: log in first$/],
  ['a plugin that is missing', (s) => asUser(s, plugin(s, { command: 'no-such-plugin', installHint: 'Ask Ada.' })), /was not found: Ask Ada/],
  ['a plugin that needs a terminal', (s) => asUser(s, plugin(s, { interactiveMode: 'Always' })), /has no terminal/],
  ['a v1 plugin without interactiveMode', (s) => asUser(s, plugin(s, { interactiveMode: undefined })), /interactiveMode must be/],
  ['a v1alpha1 plugin', (s) => asUser(s, plugin(s, { apiVersion: `${V1}alpha1` })), /apiVersion must be/],
  ['a plugin that answers in another version', (s) => asUser(s, plugin(s, {}, { apiVersion: `${V1}beta1` })), /did not answer in/],
  ['a plugin that answers in no version', (s) => asUser(s, plugin(s, {}, { apiVersion: undefined })), /did not print an ExecCredential/],
  ['a plugin that gives nothing', (s) => asUser(s, plugin(s, {}, { status: {} })), /must give a token/],

  ['HTTPS_PROXY with a password', (s) => behind(s, HIDDEN_HOST, { HTTPS_PROXY: `http://me:p%40ss@${s.at.http}` }), { ...admin, via: `http ${HIDDEN_HOST} me:p@ss` }],
  ['https_proxy without a scheme', (s) => behind(s, HIDDEN_HOST, { https_proxy: s.at.http! }), { ...admin, via: `http ${HIDDEN_HOST}` }],
  ['a proxy that refuses', (s) => behind(s, HIDDEN_HOST, { HTTPS_PROXY: `http://banned:x@${s.at.http}` }), /through the proxy 127.0.0.1:\d+: the proxy answered 403/],
  ['HTTPS_PROXY and loopback', (s) => behind(s, '127.0.0.1', { HTTPS_PROXY: `http://${s.at.http}` }), admin],
  ['HTTP_PROXY and ALL_PROXY, which are not for HTTPS', (s) => behind(s, '0.0.0.0', { HTTP_PROXY: s.at.http!, ALL_PROXY: s.at.http! }), admin],
  ['NO_PROXY with a range', (s) => withNoProxy(s, '.svc, 0.0.0.0/8'), admin],
  ['NO_PROXY with the address and port', (s) => withNoProxy(s, `0.0.0.0:${s.plane.port}`), admin],
  ['NO_PROXY with others', (s) => withNoProxy(s, '0.0.0.0:1,10.0.0.0/8'), { ...admin, via: 'http 0.0.0.0' }],
  ['proxy-url, which outranks NO_PROXY and loopback', (s) => ({ ...asAdmin(s, { 'proxy-url': `http://${s.at.http}` }), env: { NO_PROXY: '*' } }), { ...admin, via: 'http 127.0.0.1' }],
  ['a proxy that speaks TLS', (s) => asAdmin(s, { 'proxy-url': `https://${s.at.https}` }), { ...admin, via: 'https 127.0.0.1' }],
  ['a SOCKS proxy', (s) => withProxyUrl(s, `socks5://${s.at.socks}`), { ...admin, via: `socks ${HIDDEN_HOST}` }],
  ['a client certificate through a proxy', (s) => ({ path: s.plane.writeKubeconfig(certificate(s), { 'proxy-url': `socks5://${s.at.socks}` }) }), { ...ada, via: 'socks 127.0.0.1' }],
  ['an address that the certificate lacks, through a proxy', (s) => asAdmin(s, { server: `https://0.0.0.0:${s.plane.port}`, 'proxy-url': `http://${s.at.http}` }), /altnames/],
  ['a proxy-url of another scheme', (s) => withProxyUrl(s, `ftp://${s.at.http}`), /proxy-url is not a URL/],

  ['several files, of which the first with a name decides', (s) => {
    s.write('sub/token', s.plane.adminToken);
    const { name } = JSON.parse(readFileSync(s.plane.kubeconfig, 'utf8')).users[0];
    const users = s.write('sub/users', `users: [{ name: ${name}, user: { tokenFile: token, as: ada } }]`);
    return listing('', `${users}.missing`, s.write('empty', ''), users, s.plane.kubeconfig, s.write('last', 'current-context: other'));
  }, ada],
  ['several files, of which one is broken', (s) => listing(s.plane.kubeconfig, s.write('broken', '{')), /broken: line \d is not valid YAML/],
  ['only missing files', (s) => listing(`${s.plane.kubeconfig}.a`, `${s.plane.kubeconfig}.b`), /there is no such file/],
  ['a flag, which outranks $KUBECONFIG', (s) => ({ ...asUser(s, certificate(s)), ...listing(s.plane.kubeconfig) }), ada],

  ['aliases, and a boolean of YAML 1.1', (s) => yaml(s, 'insecure-skip-tls-verify: yes'), admin],
  ['a boolean in quotes', (s) => yaml(s, 'insecure-skip-tls-verify: "true"'), /without quotes/],
  ['a key that is given twice', (s) => yaml(s, 'certificate-authority: missing, certificate-authority: ca.crt'), admin],
  ['a second document', (s) => yaml(s, 'certificate-authority: ca.crt', '---\ncurrent-context: other\n'), admin],
  ['nested aliases', (s) => yaml(s, 'certificate-authority: ca.crt', Array.from({ length: 12 }, (_, n) => `a${n}: &a${n} [${Array(9).fill(n ? `*a${n - 1}` : 'x')}]`).join('\n')), /aliases expand too far/],
  ['unknown keys, and a broken entry that is not used', (s) => edited(s, (config) => config.users.push({ name: 'x', colour: 1, user: { exec: {} } })), admin],
  ['two users of one name', (s) => edited(s, ({ users }) => users.push(users[0])), /two entries have the same name/],
  ['another kind', (s) => edited(s, (config) => (config.kind = 'Secret')), /kind: /],
  ['a current-context that is missing', (s) => edited(s, (config) => (config['current-context'] = 'other')), /no context named "other"/],
];
