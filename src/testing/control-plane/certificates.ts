import { generateKeyPairSync, type KeyObject, type KeyPairKeyObjectResult } from 'node:crypto';
import { certify } from '../../util/certificate.js';

export interface Identity {
  readonly cert: string;
  readonly key: string;
}

export interface Authority {
  readonly cert: string;
  /** Kubernetes reads the name as a user's. `hosts` are DNS names or IP addresses, for a server. */
  issue(name: string, options?: { groups?: readonly string[]; hosts?: readonly string[] }): Identity;
}

const newKeyPair = (): KeyPairKeyObjectResult => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const toPem = (key: KeyObject): string => key.export({ type: 'sec1', format: 'pem' }).toString();

export function newPrivateKey(): string {
  return toPem(newKeyPair().privateKey);
}

export function createAuthority(): Authority {
  const own = { name: 'kube-ccm test authority', ...newKeyPair() };
  return {
    cert: certify(own, own),
    issue(name, { groups, hosts = ['localhost'] } = {}) {
      const { publicKey, privateKey } = newKeyPair();
      return { cert: certify({ name, groups, hosts, publicKey }, own), key: toPem(privateKey) };
    },
  };
}
