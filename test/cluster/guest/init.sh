#!/bin/sh
# PID 1 of the virtual machine. Drive vdb is an archive of its configuration, and each later drive is an image.
[ $$ = 1 ] || exit 1
set -e
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/busybox

mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs run /run
mount -t cgroup2 none /sys/fs/cgroup
mkdir -p /dev/pts /dev/shm /config
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
modprobe -a virtio_net overlay br_netfilter veth nf_conntrack nf_tables
tar -xf /dev/vdb -C /config

# Each image is imported without its files, and its one snapshot becomes a link to them. See image-drive.ts.
containerd --log-level=fatal &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for drive in /dev/vd[c-z]; do
  image=/images/${drive#/dev/}
  mkdir -p "$image"
  mount -t ext4 -o ro "$drive" "$image"
  ctr --connect-timeout=5m -n k8s.io images import "$image/outline.tar"
  snapshot=$(find /var/lib/containerd/*.overlayfs/snapshots -maxdepth 2 -name fs -type d)
  rm -r "$snapshot"
  ln -s "$image/files" "$snapshot"
done
kill $!
wait
echo 'The images are imported'

# The first network namespace is only the switch between the Nodes and the outside.
ip link add switch up type bridge
ip link set eth0 master switch up
echo '+cpu +cpuset +memory +pids +hugetlb +io' >/sys/fs/cgroup/cgroup.subtree_control
for name in $(ls /config/nodes); do
  ip netns add "$name"
  ip link add "$name" up master switch type veth peer name eth0 netns "$name"
  nsenter --net="/run/netns/$name" unshare --mount --uts sh /config/node.sh "$name" &
done
wait
