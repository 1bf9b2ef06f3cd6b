# One Node, inside the virtual machine, in network, mount and UTS namespaces of its own.
set -e
name=$1
cd "/config/nodes/$name"
. ./variables
hostname "$name"

mkdir lib log cni
cp -a /var/lib/containerd lib
mount --bind lib /var/lib
mount --bind log /var/log
mount --bind cni /etc/cni/net.d
mount -t tmpfs run /run

# A new /sys shows this namespace's network devices.
umount -l /sys
mount -t sysfs sys /sys
mount -t cgroup2 none /sys/fs/cgroup
mount --make-rshared /
mkdir "/sys/fs/cgroup/$name"
echo '+cpu +cpuset +memory +pids +hugetlb +io' >"/sys/fs/cgroup/$name/cgroup.subtree_control"

sysctl -qw net.ipv4.ip_forward=1
ip link set lo up
ip link set eth0 up
ip address add "$ADDRESS/24" dev eth0
ip route add default via "$ROUTER"

# Memory is plentiful, and emulated time is not.
export GOGC=400
containerd --config=/config/containerd.toml --log-level=error &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
# The conntrack limits can be set only in the first network namespace.
kube-proxy --kubeconfig=/config/kube-proxy.kubeconfig --cluster-cidr="$POD_RANGE" --conntrack-max-per-core=0 &
exec kubelet --config=kubelet.json --kubeconfig=kubeconfig --housekeeping-interval=60s $KUBELET_FLAGS
