import { copyFileSync, mkdirSync, readdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { condaPackages, CONTROL_PLANE_PACKAGES, KUBERNETES_VERSION } from '../support/binaries.js';
import { run } from '../support/processes.js';
import { cachedBuild } from './cache.js';
import { linkBusybox, unpackDebian } from './debian.js';

const PACKAGES = [
  'busybox-static',
  'conntrack',
  'containerd',
  'containernetworking-plugins',
  'dash',
  'iproute2',
  'iptables',
  'kmod',
  'mount',
  'runc',
  'util-linux',
];

/** Debian's kernel needs these to read its disk, in this order. */
const DISK_MODULES = [
  'virtio_ring',
  'virtio',
  'virtio_pci_legacy_dev',
  'virtio_pci_modern_dev',
  'virtio_pci',
  'virtio_blk',
];

async function makeInitrd(root: string, directory: string): Promise<void> {
  const files = join(directory, 'initrd-files');
  for (const name of ['dev', 'disk']) mkdirSync(join(files, name), { recursive: true });
  copyFileSync(join(root, 'bin/busybox'), join(files, 'busybox'));
  for (const name of DISK_MODULES)
    await run('find', [
      join(root, 'usr/lib/modules'),
      '-name',
      `${name}.ko`,
      '-exec',
      'cp',
      '{}',
      files,
      ';',
    ]);
  const script = [
    '#!/busybox sh',
    ...DISK_MODULES.map((name) => `/busybox insmod /${name}.ko`),
    '/busybox mount -t devtmpfs dev /dev',
    '/busybox mount -t ext4 /dev/vda /disk',
    'exec /busybox switch_root /disk /init',
  ];
  writeFileSync(join(files, 'init'), script.join('\n'), { mode: 0o755 });
  await run('sh', ['-c', 'find . | ./busybox cpio -o -H newc >../initrd'], { cwd: files });
}

/** The virtual machine's operating system: a directory with `kernel`, `initrd` and the files in `root`. */
export function operatingSystem(): Promise<string> {
  return cachedBuild(`system-${KUBERNETES_VERSION}`, ['system.ts'], async (directory) => {
    const root = join(directory, 'root');
    const dependencies = await run('apt-cache', ['depends', 'linux-image-cloud-amd64']);
    await unpackDebian(root, PACKAGES, [/Depends: (linux-image\S+)/.exec(dependencies)![1]!]);
    await linkBusybox(root);

    const [version] = readdirSync(join(root, 'lib/modules'));
    await run('chroot', [root, '/sbin/depmod', version!]);
    renameSync(join(root, `boot/vmlinuz-${version}`), join(directory, 'kernel'));
    await makeInitrd(root, directory);

    for (const name of ['proc', 'sys', 'dev', 'run', 'tmp', 'var/log', 'etc/cni/net.d', 'usr/local/bin'])
      mkdirSync(join(root, name), { recursive: true });
    const kubernetes = await condaPackages(CONTROL_PLANE_PACKAGES);
    for (const name of ['kubelet', 'kube-proxy'])
      copyFileSync(join(kubernetes, name), join(root, 'usr/local/bin', name));

    // The packages' own scripts would make the rest.
    for (const name of ['iptables', 'ip6tables'])
      for (const suffix of ['', '-save', '-restore'])
        symlinkSync('xtables-nft-multi', join(root, 'sbin', name + suffix));
    symlinkSync('/run', join(root, 'var/run'));
    writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\n');
    writeFileSync(join(root, 'etc/hosts'), '127.0.0.1 localhost\n');
    writeFileSync(join(root, 'etc/resolv.conf'), '');
    writeFileSync(join(root, 'etc/machine-id'), `${'1'.repeat(32)}\n`);
  });
}
