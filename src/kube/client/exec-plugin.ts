import { execFile, type ExecFileException } from 'node:child_process';
import { z } from 'zod';
import { parseDocument } from '../../util/yaml.js';
import type { Exec, ResolvedConfig } from './kube-config-schema.js';

const TIMEOUT_MS = 60_000;
const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';

export interface ExecCredential {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly expiresAt: number;
}

const answerSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal('ExecCredential').optional(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

function readAnswer(output: string, { apiVersion }: Exec): ExecCredential {
  let answer: z.output<typeof answerSchema>;
  try {
    answer = parseDocument(output, answerSchema, { likeKubectl: true });
  } catch (error) {
    throw new Error('the exec plugin did not print an ExecCredential', { cause: error });
  }
  if (answer.apiVersion !== apiVersion) throw new Error(`the exec plugin did not answer in ${apiVersion}`);
  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp } = answer.status;
  if (!cert !== !key || !(token || cert))
    throw new Error('the exec plugin must give a token, or a certificate with its key');
  const expiresAt = expirationTimestamp ? Date.parse(expirationTimestamp) : Infinity;
  return { token: token || undefined, cert: cert || undefined, key: key || undefined, expiresAt };
}

/** The value of KUBERNETES_EXEC_INFO. */
export function execInfo(exec: Exec, cluster: ResolvedConfig['cluster'], ca: string | undefined): string {
  const about = {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
  const spec = { ...(exec.provideClusterInfo && { cluster: about }), interactive: false };
  return JSON.stringify({ kind: 'ExecCredential', apiVersion: exec.apiVersion, spec });
}

/** Node's own message quotes the arguments, which may be secret. */
function describeFailure({ code, killed, signal }: ExecFileException, stderr: string, exec: Exec): string {
  if (code === 'ENOENT') return ['was not found', exec.installHint].filter(Boolean).join(': ');
  if (code === 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER') return 'printed more than 1 MiB';
  if (killed) return `did not end within ${TIMEOUT_MS / 1000}s`;
  return [`failed with ${signal ?? code}`, stderr.trim().slice(-500)].filter(Boolean).join(': ');
}

function run(exec: Exec, info: string): Promise<string> {
  const { command = '', args = [] } = exec;
  const own = (exec.env ?? []).map(({ name = '', value = '' }): [string, string] => [name, value]);
  const env = { ...process.env, ...Object.fromEntries(own), KUBERNETES_EXEC_INFO: info };
  return new Promise((resolve, reject) => {
    const options = { env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    const child = execFile(command, args, options, (error, stdout, stderr) => {
      if (error) reject(new Error(`the exec plugin ${command} ${describeFailure(error, stderr, exec)}`));
      else resolve(stdout);
    });
    // A plugin that asks a question must not wait for the answer.
    child.stdin?.destroy();
  });
}

/** Runs a credential plugin, and again only when its credential has expired or was refused. */
export class ExecPlugin {
  private credential: ExecCredential | undefined;
  private running: Promise<ExecCredential> | undefined;

  constructor(private readonly exec: Exec) {}

  async get(info: string): Promise<ExecCredential> {
    if (this.credential && Date.now() <= this.credential.expiresAt) return this.credential;
    return (this.running ??= run(this.exec, info)
      .then((output) => (this.credential = readAnswer(output, this.exec)))
      .finally(() => (this.running = undefined)));
  }

  /** Does nothing if the plugin has since given another. */
  forget(refused: ExecCredential): void {
    if (this.credential === refused) this.credential = undefined;
  }
}
