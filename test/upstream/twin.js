// The peer's twin: kube-ccm with a provider that does what cloud.go and machines.go do. Plain node runs it from a build.
import { Agent, request } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import { ImplementedElsewhereError, RetryAfterError } from 'kube-ccm';
import { runCloudControllerManager } from 'kube-ccm/cli';

const MAX_LISTED_NODES = 50;

const internalIP = (node) => node.addresses.find(({ type }) => type === 'InternalIP')?.address ?? '';

const { hostname, port, path } = urlToHttpOptions(new URL(process.env.CLOUD_URL));
const by = process.env.REPLICA ?? '';
const agent = new Agent({ keepAlive: true });
const headers = { 'content-type': 'application/json' };
const close = async () => agent.destroy();

const post = (body, signal) =>
  new Promise((resolve, reject) => {
    request({ hostname, port, path, method: 'POST', agent, headers, signal }, (response) => {
      let text = '';
      response
        .setEncoding('utf8')
        .on('data', (chunk) => (text += chunk))
        .on('error', reject)
        .on('end', () => {
          if (response.statusCode === 200) resolve(text);
          else reject(new Error(`the cloud answered ${response.statusCode}`));
        });
    })
      .on('error', reject)
      .end(body);
  });

async function ask(call, signal) {
  const reply = JSON.parse(await post(JSON.stringify({ ...call, by }), signal));
  const { error, retryAfterMs, elsewhere } = reply;
  if (elsewhere) throw new ImplementedElsewhereError('implemented elsewhere');
  if (typeof retryAfterMs === 'number') {
    throw new RetryAfterError(error || 'not ready', { afterMs: retryAfterMs });
  }
  if (error) throw new Error(error);
  return reply;
}

async function send(op, { service, nodes = [], signal }) {
  const listed = nodes.length <= MAX_LISTED_NODES ? nodes : [];
  const call = {
    op,
    name: service.metadata.name,
    uid: service.metadata.uid,
    ports: (service.spec.ports ?? []).map((entry) => entry.port),
    nodeCount: nodes.length,
    nodes: listed.map((node) => ({ name: node.name, address: internalIP(node) })),
  };
  return (await ask(call, signal)).status;
}

const loadBalancers = {
  name: 'recording',
  // Go passes every Service on.
  serviceFeatures: [
    'sourceRanges',
    'loadBalancerIP',
    'localTrafficPolicy',
    'clientIPAffinity',
    'udp',
    'sctp',
    'mixedProtocols',
    'ipv6',
  ],
  ensureLoadBalancer: (call) => send('ensure', call),
  updateLoadBalancer: (call) => send('update', call),
  ensureLoadBalancerDeleted: (call) => send('delete', call),
};

const instances = {
  async describe({ nodes, signal }) {
    const call = { op: 'instances', nodes: nodes.map(({ name, providerID }) => ({ name, providerID })) };
    const answers = Object.entries((await ask(call, signal)).instances);
    return new Map(
      answers.map(([name, instance]) => [
        name,
        instance.state === 'gone' ? { state: 'not-found' } : instance,
      ]),
    );
  },
};

const routes = {
  list: async ({ signal }) =>
    (await ask({ op: 'routes' }, signal)).routes.map(({ name, ...route }) => ({ id: name, ...route })),
  ensure: ({ cidr, node, signal }) => ask({ op: 'createRoute', nodeName: node.name, cidr }, signal),
  ensureDeleted: ({ route: { nodeName = '', cidr }, signal }) =>
    ask({ op: 'deleteRoute', nodeName, cidr }, signal),
};

await runCloudControllerManager(
  process.env.ALL_CONTROLLERS === '1'
    ? { name: 'recording', createCloud: () => ({ loadBalancers, instances, routes, close }) }
    : { name: 'recording', createProvider: () => ({ ...loadBalancers, close }) },
);
