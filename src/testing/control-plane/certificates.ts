import {
  generateKeyPairSync,
  type KeyObject,
  type KeyPairKeyObjectResult,
  randomBytes,
  sign,
  X509Certificate,
} from 'node:crypto';
import { isIPv4 } from 'node:net';
import { der, integer, objectId, sequence } from '../../util/der.js';

export interface Identity {
  readonly cert: string;
  readonly key: string;
}

export interface Authority {
  readonly cert: string;
  /** Kubernetes reads the name as a user's. `hosts` are DNS names or IPv4 addresses, for a server. */
  issue(name: string, options?: { groups?: readonly string[]; hosts?: readonly string[] }): Identity;
}

const extension = (id: Buffer, value: Buffer): Buffer => sequence(id, der(0x04, value));

const COMMON_NAME = objectId('550403');
const ORGANIZATION = objectId('55040a');
const BASIC_CONSTRAINTS = objectId('551d13');
const ALTERNATIVE_NAMES = objectId('551d11');
const ECDSA_WITH_SHA256 = sequence(objectId('2a8648ce3d040302'));
const VERSION_3 = der(0xa0, integer(2));

function distinguishedName(name: string, groups: readonly string[] = []): Buffer {
  const part = (id: Buffer, value: string): Buffer => der(0x31, sequence(id, der(0x0c, Buffer.from(value))));
  return sequence(...groups.map((group) => part(ORGANIZATION, group)), part(COMMON_NAME, name));
}

function daysFromNow(days: number): Buffer {
  const digits = new Date(Date.now() + days * 86_400_000).toISOString().replace(/\D/g, '');
  return der(0x17, Buffer.from(`${digits.slice(2, 14)}Z`));
}

function alternativeName(host: string): Buffer {
  return isIPv4(host) ? der(0x87, Buffer.from(host.split('.').map(Number))) : der(0x82, Buffer.from(host));
}

const newKeyPair = (): KeyPairKeyObjectResult => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const toPem = (key: KeyObject): string => key.export({ type: 'sec1', format: 'pem' }).toString();

export function newPrivateKey(): string {
  return toPem(newKeyPair().privateKey);
}

export function createAuthority(): Authority {
  const own = newKeyPair();
  const issuer = distinguishedName('kube-ccm test authority');

  function certify(subject: Buffer, publicKey: KeyObject, onlyExtension: Buffer): string {
    const contents = sequence(
      VERSION_3,
      integer(1, ...randomBytes(8)),
      ECDSA_WITH_SHA256,
      issuer,
      sequence(daysFromNow(-1), daysFromNow(30)),
      subject,
      publicKey.export({ type: 'spki', format: 'der' }),
      der(0xa3, sequence(onlyExtension)),
    );
    const signature = der(0x03, Buffer.from([0]), sign('sha256', contents, own.privateKey));
    return new X509Certificate(sequence(contents, ECDSA_WITH_SHA256, signature)).toString();
  }

  const isAuthority = extension(BASIC_CONSTRAINTS, sequence(der(0x01, Buffer.from([0xff]))));
  return {
    cert: certify(issuer, own.publicKey, isAuthority),
    issue(name, { groups, hosts = ['localhost'] } = {}) {
      const { publicKey, privateKey } = newKeyPair();
      const names = extension(ALTERNATIVE_NAMES, sequence(...hosts.map(alternativeName)));
      return { cert: certify(distinguishedName(name, groups), publicKey, names), key: toPem(privateKey) };
    },
  };
}
