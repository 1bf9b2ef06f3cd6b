import { copyFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fromRoot } from '../support/managers.js';
import { run, type RunningProcess, startProcess } from '../support/processes.js';
import { cachedBuild } from './cache.js';
import { logTo } from './logs.js';
import { TAP } from './network.js';
import { operatingSystem } from './system.js';

const KERNEL_FLAGS = [
  'console=ttyS0 quiet panic=1 tsc=reliable',
  // QEMU translates a program again for each address at which it is loaded.
  'norandmaps',
  // The rest only saves work.
  'mitigations=off transparent_hugepage=never init_on_alloc=0 apparmor=0 audit=0 nowatchdog',
];

/** The path of the machine's disk. No run changes it. */
export async function systemDisk(): Promise<string> {
  const root = join(await operatingSystem(), 'root');
  const entry = await cachedBuild('disk', ['system.ts', 'guest/init.sh'], async (directory) => {
    const files = join(directory, 'files');
    await run('cp', ['-al', root, files]);
    copyFileSync(fromRoot('test/cluster/guest/init.sh'), join(files, 'init'));
    await run('mke2fs', [
      '-q',
      '-t',
      'ext4',
      '-O',
      '^has_journal',
      '-d',
      files,
      join(directory, 'disk'),
      '8G',
    ]);
    rmSync(files, { recursive: true });
  });
  return join(entry, 'disk');
}

/**
 * Software emulation needs nothing of the host, and keeps kubelets and their cgroups off it.
 * The directory `config` becomes /config, and `images` are from imageDrive.
 */
export async function startMachine(config: string, images: readonly string[]): Promise<RunningProcess> {
  const system = await operatingSystem();
  await run('tar', ['-cf', `${config}.tar`, '-C', config, '.']);
  const flags = [
    ['-accel', 'tcg,tb-size=1024', '-cpu', 'qemu64', '-smp', '2', '-m', '4096'],
    ['-nodefaults', '-no-reboot', '-display', 'none', '-serial', 'stdio'],
    ['-kernel', join(system, 'kernel'), '-initrd', join(system, 'initrd'), '-append', KERNEL_FLAGS.join(' ')],
    ['-drive', `file=${await systemDisk()},format=raw,if=virtio,cache=unsafe,snapshot=on`],
    ...[`${config}.tar`, ...images].map((file) => [
      '-drive',
      `file=${file},format=raw,if=virtio,readonly=on`,
    ]),
    ['-nic', `tap,ifname=${TAP},script=no,downscript=no,model=virtio-net-pci`],
  ];
  return startProcess('qemu-system-x86_64', flags.flat(), { onOutput: logTo('machine') });
}
