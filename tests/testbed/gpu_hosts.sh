# Boots one host of the toolkit testbed, in namespaces of its own. See gpu_hosts.py.
set -eu
folder=$1 tree=$2 images=$3 packages=$4 python=$5
here=$(dirname "$0")
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

. "$here/tree.sh"
cp -R "$here/gpu_host/." files/. root
mkdir data/docker data/containerd
bind data/docker /var/lib/docker
bind data/containerd /var/lib/containerd
bind "$images" /srv/images
bind "$packages" /srv/packages
[ -z "$python" ] || bind "$python" /opt/python
# A /dev of its own, since systemd changes what it finds there.
mount -t tmpfs -o mode=755 none root/dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty root/dev
mkdir root/dev/pts
mount -t devpts -o newinstance,ptmxmode=666 none root/dev/pts
ln -s pts/ptmx root/dev/ptmx
enter_tree ro

echo "${folder##*/}" > /etc/hostname
echo "127.0.0.1 localhost ${folder##*/}" > /etc/hosts
rm -f /etc/machine-id /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99*
chmod 440 /etc/sudoers.d/tester
useradd --create-home --password '*' --groups docker tester
systemctl enable packages
for unit in sysctl binfmt modules-load pstore random-seed logind remount-fs firstboot; do
    systemctl mask "systemd-$unit.service"
done
systemctl mask proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount getty.target \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount timers.target \
    dev-hugepages.mount modprobe@.service
systemd-machine-id-setup
(sleep 3600; exec env kill -s RTMIN+14 1) &  # powers this namespace off
exec env -i container=other /sbin/init SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1
