import { writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, beforeEach } from 'vitest';
import { type Account, newAccount } from '../../support/aws/account.js';
import { useAws } from '../../support/aws/guard.js';
import { INSTALL_TIMEOUT_MS } from '../../../src/testing/control-plane/download-cache.js';
import { type RunningProcess, startProcess } from '../../support/processes.js';
import { Cluster } from '../cluster.js';
import { buildGo, bundle } from '../contenders.js';
import { LEASES, NODES, SERVICES } from '../objects.js';
import { until } from '../until.js';

const HERE = fileURLToPath(new URL('.', import.meta.url));
const GO_MAIN = 'k8s.io/cloud-provider-aws/cmd/aws-cloud-controller-manager';

export type ManagerName = 'Go' | 'kube-ccm';

/** Both managers get these, and the test's own come after them. */
const COMMON_FLAGS = [
  '--cloud-provider=aws',
  '--cluster-name=demo',
  '--secure-port=0',
  '--bind-address=127.0.0.1',
  '--leader-elect=false',
  '--configure-cloud-routes=false',
  '--kube-api-qps=1000',
  '--kube-api-burst=2000',
];

/** No real account and no metadata service can be reached. */
const environment = (url: string) => ({
  AWS_ENDPOINT_URL: url,
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'testing',
  AWS_SECRET_ACCESS_KEY: 'testing',
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_SESSION_TOKEN: undefined,
  AWS_PROFILE: undefined,
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
});

/**
 * Gives a test file an API server, moto behind the guard, and either AWS manager. Each test finds a fresh
 * account, an empty cluster and no manager running.
 */
export function useAwsRig() {
  const aws = useAws();
  const account = {} as Account;
  const commands = {} as Record<ManagerName, readonly [string, ...string[]]>;
  let managers: { name: ManagerName; process: RunningProcess }[] = [];
  let cluster: Cluster;

  beforeAll(async () => {
    commands['kube-ccm'] = [process.execPath, await bundle('src/bin/kube-ccm-aws.ts')];
    commands.Go = [await buildGo('go-aws-manager', HERE, GO_MAIN)];
    cluster = await Cluster.start();
  }, INSTALL_TIMEOUT_MS);
  beforeEach(async ({ onTestFailed }) => {
    managers = [];
    onTestFailed(() => {
      for (const { name, process } of managers)
        console.error(`${name} logged:\n${process.output().slice(-3000)}`);
    });
    await reset();
  });
  afterEach(stopManagers);
  afterAll(() => cluster?.stop());

  async function stopManagers() {
    await Promise.all(managers.map(({ process }) => process.stop('SIGKILL')));
  }

  async function reset() {
    await stopManagers();
    for (const { metadata } of await cluster.services()) await cluster.forceDelete(metadata.name);
    await cluster.delete(NODES);
    await cluster.delete(LEASES);
    Object.assign(account, await newAccount(aws));
  }

  function start(name: ManagerName, { config = account.config(), flags = [] as readonly string[] } = {}) {
    const file = join(cluster.plane.directory, `cloud-${managers.length}.conf`);
    writeFileSync(file, config);
    const [program, ...args] = commands[name];
    const files = [`--kubeconfig=${cluster.plane.kubeconfig}`, `--cloud-config=${file}`];
    const process = startProcess(program, [...args, ...files, ...COMMON_FLAGS, ...flags], {
      env: environment(aws.url),
    });
    managers.push({ name, process });
    return process;
  }

  /** A running instance, and a Ready Node that has its providerID and needs no initialisation. */
  async function addNode(...args: Parameters<Account['addNode']>) {
    const { metadata, spec, status } = await account.addNode(...args);
    return cluster.create(NODES, {
      metadata: { name: metadata.name, labels: metadata.labels },
      spec,
      status,
    });
  }

  /** Creates a Service and waits for its address. Gives it as the API server has it. */
  async function serve(service: any) {
    const { name } = (await cluster.create(SERVICES, service)).metadata;
    await until(`${name} has its address`, () => cluster.ingress(name));
    return cluster.find(`${SERVICES}/${name}`);
  }

  /** Nothing signals that a manager has chosen to do nothing, so that takes a spell without AWS requests. */
  async function quiet(spellMs = 1000) {
    // One look for each spell could fall in step with a manager's polling, and never find the gap.
    let [seen, since] = [aws.calls.length, performance.now()];
    do {
      await sleep(20);
      if (seen !== aws.calls.length) [seen, since] = [aws.calls.length, performance.now()];
    } while (performance.now() - since < spellMs);
  }

  return {
    aws,
    account,
    get cluster() {
      return cluster;
    },
    start,
    reset,
    addNode,
    serve,
    quiet,
  };
}
