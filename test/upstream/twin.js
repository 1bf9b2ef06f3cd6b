// The peer's twin: kube-ccm with a provider that does what cloud.go does. Plain node runs it from a build.
import { Agent, request } from 'node:http';
import { urlToHttpOptions } from 'node:url';
import { ImplementedElsewhereError, RetryAfterError } from 'kube-ccm';
import { runCloudControllerManager } from 'kube-ccm/cli';

const MAX_LISTED_NODES = 50;

const internalIP = (node) => node.addresses.find(({ type }) => type === 'InternalIP')?.address ?? '';

function createProvider() {
  const { hostname, port, path } = urlToHttpOptions(new URL(process.env.CLOUD_URL));
  const by = process.env.REPLICA ?? '';
  const agent = new Agent({ keepAlive: true });
  const headers = { 'content-type': 'application/json' };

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

  async function send(op, { service, nodes = [], signal }) {
    const listed = nodes.length <= MAX_LISTED_NODES ? nodes : [];
    const call = {
      op,
      by,
      name: service.metadata.name,
      uid: service.metadata.uid,
      ports: (service.spec.ports ?? []).map((entry) => entry.port),
      nodeCount: nodes.length,
      nodes: listed.map((node) => ({ name: node.name, address: internalIP(node) })),
    };
    const { status, error, retryAfterMs, elsewhere } = JSON.parse(await post(JSON.stringify(call), signal));
    if (elsewhere) throw new ImplementedElsewhereError('implemented elsewhere');
    if (typeof retryAfterMs === 'number') {
      throw new RetryAfterError(error || 'not ready', { afterMs: retryAfterMs });
    }
    if (error) throw new Error(error);
    return status;
  }

  return {
    name: 'recording',
    ensureLoadBalancer: (call) => send('ensure', call),
    updateLoadBalancer: (call) => send('update', call),
    ensureLoadBalancerDeleted: (call) => send('delete', call),
    close: async () => agent.destroy(),
  };
}

await runCloudControllerManager({ name: 'recording', createProvider });
