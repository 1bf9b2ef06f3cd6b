import { createHash } from 'node:crypto';
import { createWriteStream, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { cached, type FetchOptions, INSTALL_TIMEOUT_MS, report } from './download-cache.js';
import { run } from './processes.js';

const RELEASES = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
const VERSION = 'v1.34.1';

// From envtest-releases.yaml in kubernetes-sigs/controller-tools.
const SHA512: Record<string, string | undefined> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};

export interface EnvtestArchive {
  readonly name: string;
  readonly url: string;
  /** Undefined where no archive is published. */
  readonly sha512: string | undefined;
}

/** The archive of etcd, kube-apiserver and kubectl for this machine. */
export function envtestArchive({ env = process.env }: FetchOptions = {}): EnvtestArchive {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const name = `envtest-${VERSION}-${platform}`;
  const releases = env.KUBE_CCM_ENVTEST_MIRROR || RELEASES;
  return { name, url: `${releases}/envtest-${VERSION}/${name}.tar.gz`, sha512: SHA512[platform] };
}

/** Gives the directory that holds the archive's programs. Nothing is unpacked before its checksum matches. */
export async function fetchEnvtest(archive: EnvtestArchive, options: FetchOptions = {}): Promise<string> {
  if (!archive.sha512) throw new Error(`there is no archive ${archive.name}`);
  return cached(archive.name, options, async (directory) => {
    mkdirSync(directory);
    const file = join(directory, 'archive.tar.gz');
    const sha512 = await download(archive.url, file, options);
    if (sha512 !== archive.sha512) throw new Error(`${archive.url} does not have the published checksum`);
    await run('tar', ['-xzf', file, '-C', directory, '--strip-components=2']);
    rmSync(file);
  });
}

async function download(url: string, file: string, options: FetchOptions): Promise<string> {
  const response = await fetch(url, { signal: AbortSignal.timeout(INSTALL_TIMEOUT_MS) }).catch(
    (error: Error) => {
      const cause = error.cause as NodeJS.ErrnoException | undefined;
      throw new Error(`${url} cannot be reached (${cause?.code ?? error.message})`);
    },
  );
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  report(options, `Downloading ${url}`);

  const total = Number(response.headers.get('content-length'));
  const hash = createHash('sha512');
  let received = 0;
  let tenthsShown = 0;
  await pipeline(async function* () {
    for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
      hash.update(chunk);
      received += chunk.length;
      const tenths = total > 0 ? Math.floor((10 * received) / total) : 0;
      if (tenths > tenthsShown) report(options, `  ${10 * (tenthsShown = tenths)}%`);
      yield chunk;
    }
  }, createWriteStream(file));
  return hash.digest('hex');
}
