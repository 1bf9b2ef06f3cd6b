import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';
import { der, integer, objectId, sequence } from '../../util/der.js';

const ECDSA_WITH_SHA256 = '2a8648ce3d040302';
const RSA_WITH_SHA256 = '2a864886f70d01010b';
const COMMON_NAME = '550403';
const SUBJECT_ALT_NAME = '551d11';
const HOUR_MS = 3_600_000;

function time(date: Date): Buffer {
  const digits = `${date.toISOString().replace(/\D/g, '').slice(0, 14)}Z`;
  return date.getUTCFullYear() < 2050
    ? der(0x17, Buffer.from(digits.slice(2)))
    : der(0x18, Buffer.from(digits));
}

/** A key and a certificate for localhost, valid for ten years. Both exist only in memory. */
export function selfSignedCertificate(kind: 'ec' | 'rsa', now = new Date()): { cert: string; key: string } {
  const { publicKey, privateKey } =
    kind === 'ec'
      ? generateKeyPairSync('ec', { namedCurve: 'P-256' })
      : generateKeyPairSync('rsa', { modulusLength: 2048 });
  const algorithm =
    kind === 'ec' ? sequence(objectId(ECDSA_WITH_SHA256)) : sequence(objectId(RSA_WITH_SHA256), der(0x05));
  const name = sequence(der(0x31, sequence(objectId(COMMON_NAME), der(0x0c, Buffer.from('localhost')))));
  const altNames = sequence(
    der(0x82, Buffer.from('localhost')),
    der(0x87, Buffer.from([127, 0, 0, 1])),
    der(0x87, Buffer.from('1'.padStart(32, '0'), 'hex')),
  );
  const version3 = der(0xa0, integer(2));
  const signed = sequence(
    version3,
    integer(1, ...randomBytes(15)),
    algorithm,
    name,
    sequence(time(new Date(+now - HOUR_MS)), time(new Date(+now + 10 * 365 * 24 * HOUR_MS))),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(sequence(objectId(SUBJECT_ALT_NAME), der(0x04, altNames)))),
  );
  const signature = der(0x03, Buffer.from([0]), sign('sha256', signed, privateKey));
  return {
    cert: new X509Certificate(sequence(signed, algorithm, signature)).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
