import { createSocket } from 'node:dgram';
import type { ControlPlane } from '../support/control-plane.js';
import { ROUTER } from './network.js';

const HEADER_BYTES = 12;
const TYPE_A = 1;
/** The name of the question, type A, class IN, five seconds to live, four bytes of address. */
const ANSWER_START = [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 5, 0, 4];

function readQuestion(query: Buffer): { name: string; type: number; end: number } {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (let length = query[at]; length; length = query[at]) {
    labels.push(query.toString('ascii', at + 1, at + 1 + length));
    at += 1 + length;
  }
  return { name: labels.join('.'), type: query.readUInt16BE(at + 1), end: at + 5 };
}

/** Stands in for cluster DNS, which one test needs. It knows only the IPv4 addresses of Services. */
export function serveDns(plane: ControlPlane): void {
  async function addressOf(host: string): Promise<string | undefined> {
    const [, name, namespace] = /^([\w-]+)\.([\w-]+)\.svc\.cluster\.local$/.exec(host) ?? [];
    if (!name) return undefined;
    const path = `/api/v1/namespaces/${namespace}/services/${name}`;
    return (await plane.request('GET', path).catch(() => undefined))?.spec.clusterIP;
  }

  const socket = createSocket('udp4', async (query, from) => {
    const { name, type, end } = readQuestion(query);
    const address = await addressOf(name);
    const answer = address && type === TYPE_A ? [...ANSWER_START, ...address.split('.').map(Number)] : [];
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt16BE(query.readUInt16BE(0), 0);
    // An authoritative answer, with the code for "no such name" if there is none.
    header.writeUInt16BE(address ? 0x8580 : 0x8583, 2);
    header.writeUInt16BE(1, 4);
    header.writeUInt16BE(answer.length > 0 ? 1 : 0, 6);
    socket.send([header, query.subarray(HEADER_BYTES, end), Buffer.from(answer)], from.port, from.address);
  });
  socket.bind(53, ROUTER);
}
