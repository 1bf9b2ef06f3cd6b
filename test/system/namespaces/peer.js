// A pod or a client. It runs inside a network namespace, and takes orders as JSON lines on standard input.
import { connect, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';

const PROXY_V2 = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const TIMEOUT_MS = 3000;

function open(host, port) {
  const socket = connect({ host, port }).on('error', () => {});
  const reader = createInterface(socket).on('error', () => {});
  const lines = reader[Symbol.asyncIterator]();
  const closed = new Promise((resolve) => socket.on('close', resolve));
  return {
    close: () => socket.destroy(),
    async ask() {
      socket.write('?');
      const line = await Promise.race([
        lines.next().catch(() => {}),
        closed,
        delay(TIMEOUT_MS, undefined, { ref: false }),
      ]);
      return line?.value ? JSON.parse(line.value) : { failed: true };
    },
  };
}

async function askOnce(host, port) {
  const connection = open(host, port);
  return connection.ask().finally(connection.close);
}

let held = [];
let load;

const orders = {
  /** Answers each question mark with the pod's name, and the client's address if a PROXY header gave one. */
  serve(pod) {
    createServer((socket) => {
      let client;
      socket
        .on('error', () => {})
        .on('data', (data) => {
          const hasHeader = data.subarray(0, 12).equals(PROXY_V2);
          if (hasHeader) client = data.subarray(16, 20).join('.');
          const rest = hasHeader ? data.subarray(16 + data.readUInt16BE(14)) : data;
          if (rest.includes('?')) socket.write(`${JSON.stringify({ pod, client })}\n`);
        });
    }).listen(8080);
  },
  ask: (host, port, count) => Promise.all(Array.from({ length: count }, () => askOnce(host, port))),
  hold(host, port, count) {
    for (const connection of held) connection.close();
    held = Array.from({ length: count }, () => open(host, port));
    return orders.askHeld();
  },
  askHeld: () => Promise.all(held.map((connection) => connection.ask())),
  startLoad(host, port) {
    const totals = { answered: 0, failed: 0 };
    const client = async () => {
      for (; load; await delay(5)) totals[(await askOnce(host, port)).failed ? 'failed' : 'answered']++;
    };
    load = { totals };
    load.done = Promise.all([client(), client(), client(), client()]);
  },
  async stopLoad() {
    const { totals, done } = load;
    load = undefined;
    await done;
    return totals;
  },
};

for await (const line of createInterface(process.stdin)) {
  const [order, ...args] = JSON.parse(line);
  console.log(JSON.stringify((await orders[order](...args)) ?? null));
}
process.exit();
