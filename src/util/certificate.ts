// Node.js can sign a certificate, but cannot build one. We need only one fixed structure (RFC 5280, section
// 4.1), and a library for that would be slow to load.
import { generateKeyPairSync, type KeyObject, randomBytes, sign } from 'node:crypto';
import { ipaddr } from './commonjs.cjs';

export interface Subject {
  /** Kubernetes reads the name and the groups as a user's. */
  readonly name: string;
  readonly groups?: readonly string[] | undefined;
  /** The DNS names and IP addresses of a server. A subject without them is an authority. */
  readonly hosts?: readonly string[];
  readonly publicKey: KeyObject;
}

const DAY_MS = 24 * 3_600_000;

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const integer = (...bytes: number[]): Buffer => der(0x02, Buffer.from(bytes));
const objectId = (hex: string): Buffer => der(0x06, Buffer.from(hex, 'hex'));

const VERSION_3 = der(0xa0, integer(2));
const COMMON_NAME = objectId('550403');
const ORGANIZATION = objectId('55040a');
const BASIC_CONSTRAINTS = objectId('551d13');
const ALTERNATIVE_NAMES = objectId('551d11');
const ECDSA_WITH_SHA256 = sequence(objectId('2a8648ce3d040302'));
const RSA_WITH_SHA256 = sequence(objectId('2a864886f70d01010b'), der(0x05));

function daysFromNow(days: number): Buffer {
  const date = new Date(Date.now() + days * DAY_MS);
  const digits = `${date.toISOString().replace(/\D/g, '').slice(0, 14)}Z`;
  return date.getUTCFullYear() < 2050
    ? der(0x17, Buffer.from(digits.slice(2)))
    : der(0x18, Buffer.from(digits));
}

function distinguishedName(name: string, groups: readonly string[] = []): Buffer {
  const part = (id: Buffer, value: string): Buffer => der(0x31, sequence(id, der(0x0c, Buffer.from(value))));
  return sequence(...groups.map((group) => part(ORGANIZATION, group)), part(COMMON_NAME, name));
}

function alternativeName(host: string): Buffer {
  return ipaddr.isValid(host)
    ? der(0x87, Buffer.from(ipaddr.parse(host).toByteArray()))
    : der(0x82, Buffer.from(host));
}

/** A PEM certificate that is valid for ten years. */
export function certify(subject: Subject, issuer: { name: string; privateKey: KeyObject }): string {
  const algorithm = issuer.privateKey.asymmetricKeyType === 'rsa' ? RSA_WITH_SHA256 : ECDSA_WITH_SHA256;
  const extension = subject.hosts
    ? sequence(ALTERNATIVE_NAMES, der(0x04, sequence(...subject.hosts.map(alternativeName))))
    : sequence(BASIC_CONSTRAINTS, der(0x04, sequence(der(0x01, Buffer.from([0xff])))));
  const contents = sequence(
    VERSION_3,
    integer(1, ...randomBytes(15)),
    algorithm,
    distinguishedName(issuer.name),
    sequence(daysFromNow(-1), daysFromNow(3650)),
    distinguishedName(subject.name, subject.groups),
    subject.publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(extension)),
  );
  const signature = der(0x03, Buffer.from([0]), sign('sha256', contents, issuer.privateKey));
  const lines = sequence(contents, algorithm, signature)
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

/** A key and a certificate for localhost. Both exist only in memory. */
export function selfSignedCertificate(kind: 'ec' | 'rsa'): { cert: string; key: string } {
  const { publicKey, privateKey } =
    kind === 'ec'
      ? generateKeyPairSync('ec', { namedCurve: 'P-256' })
      : generateKeyPairSync('rsa', { modulusLength: 2048 });
  const name = 'localhost';
  return {
    cert: certify({ name, hosts: [name, '127.0.0.1', '::1'], publicKey }, { name, privateKey }),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
