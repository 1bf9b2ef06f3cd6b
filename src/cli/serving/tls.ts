import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { SecureContextOptions } from 'node:tls';
import { selfSignedCertificate } from '../../util/certificate.js';
import { quote } from '../../contract/text.js';
import type { Flags } from '../flags/flags.js';
import { fileError, readFlagFile, UsageError } from '../usage-error.js';

const TLS13_SUITES = ['TLS_AES_128_GCM_SHA256', 'TLS_AES_256_GCM_SHA384', 'TLS_CHACHA20_POLY1305_SHA256'];
const BULK_CIPHERS = new Map([
  ['AES_128_GCM_SHA256', 'AES128-GCM-SHA256'],
  ['AES_256_GCM_SHA384', 'AES256-GCM-SHA384'],
  ['AES_128_CBC_SHA256', 'AES128-SHA256'],
  ['AES_128_CBC_SHA', 'AES128-SHA'],
  ['AES_256_CBC_SHA', 'AES256-SHA'],
  ['CHACHA20_POLY1305', 'CHACHA20-POLY1305'],
  ['CHACHA20_POLY1305_SHA256', 'CHACHA20-POLY1305'],
]);

function openSslName(suite: string): string {
  const [, signer, bulk = ''] = /^TLS_(?:ECDHE_(RSA|ECDSA)|RSA)_WITH_(.+)$/.exec(suite) ?? [];
  const cipher = BULK_CIPHERS.get(bulk);
  if (!cipher) throw new UsageError(`--tls-cipher-suites: ${quote(suite)} is not a supported cipher suite`);
  return signer ? `ECDHE-${signer}-${cipher}` : cipher;
}

/** As in Go, the list restricts TLS 1.2 alone. */
function protocolOptions(flags: Flags): SecureContextOptions {
  const listed = flags['tls-cipher-suites'].map((suite) => suite.toUpperCase());
  const older = listed.filter((suite) => !TLS13_SUITES.includes(suite)).map(openSslName);
  const onlyNewest = flags['tls-min-version'] === 'VersionTLS13' || (listed.length > 0 && older.length === 0);
  return {
    minVersion: onlyNewest ? 'TLSv1.3' : 'TLSv1.2',
    ciphers: older.length > 0 ? [...TLS13_SUITES, ...older].join(':') : undefined,
  };
}

async function readPem<Parsed>(
  flags: Flags,
  flag: 'tls-cert-file' | 'tls-private-key-file' | 'client-ca-file',
  parse: (pem: string) => Parsed,
): Promise<{ pem: string; parsed: Parsed }> {
  const pem = await readFlagFile(flag, flags[flag], String);
  try {
    return { pem, parsed: parse(pem) };
  } catch {
    const wanted = flag === 'tls-private-key-file' ? 'unencrypted private key' : 'certificate';
    throw fileError(flag, flags[flag], `it holds no ${wanted} in PEM form`);
  }
}

const parseCertificate = (pem: string): X509Certificate => new X509Certificate(pem);

async function keyPair(flags: Flags): Promise<{ cert: string; key: string }> {
  const given = [flags['tls-cert-file'], flags['tls-private-key-file']].filter((path) => path !== '');
  if (given.length === 0) {
    const suites = flags['tls-cipher-suites'];
    // An RSA key takes far longer to make, so only a list that rules out the other kind gets one.
    const needsRsa =
      suites.some((suite) => /_RSA_/i.test(suite)) && !suites.some((suite) => /ECDSA/i.test(suite));
    return selfSignedCertificate(needsRsa ? 'rsa' : 'ec');
  }
  if (given.length === 1)
    throw new UsageError('--tls-cert-file and --tls-private-key-file must be given together');
  const cert = await readPem(flags, 'tls-cert-file', parseCertificate);
  const key = await readPem(flags, 'tls-private-key-file', createPrivateKey);
  if (!cert.parsed.checkPrivateKey(key.parsed)) {
    throw fileError(
      'tls-private-key-file',
      flags['tls-private-key-file'],
      'it is not the key of --tls-cert-file',
    );
  }
  return { cert: cert.pem, key: key.pem };
}

export async function loadTlsOptions(flags: Flags): Promise<SecureContextOptions> {
  const ca = flags['client-ca-file'] ? await readPem(flags, 'client-ca-file', parseCertificate) : undefined;
  // An empty list, where undefined would load and trust the public authorities.
  return { ...protocolOptions(flags), ...(await keyPair(flags)), ca: ca?.pem ?? [] };
}
