# Lays a writable copy of $tree at $folder/root. Source it in a new mount namespace.
root=$folder/root
cd "$folder"
ln -s "$tree" lower
mkdir -p root data layer
# Images are written many times over and never kept, so they stay in memory where it is ample.
if [ "$(awk '/^MemTotal/ { print int($2 / 2^20) }' /proc/meminfo)" -ge 20 ]; then
    mount -t tmpfs none data
    mount -t tmpfs none layer
fi
mkdir layer/upper layer/work
mount -t overlay -o lowerdir=lower,upperdir=layer/upper,workdir=layer/work none root
bind() { mkdir -p "$root$2"; mount --bind "$1" "$root$2"; }

enter_tree() {
    mount -t proc none root/proc
    mount -t sysfs -o "${1:-rw}" none root/sys
    mount -t tmpfs none root/run
    if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
        mount -t cgroup2 none root/sys/fs/cgroup
        # A group that hands controllers down may hold no process.
        mkdir root/sys/fs/cgroup/init
        echo 1 > root/sys/fs/cgroup/init/cgroup.procs
    else
        mount -t tmpfs none root/sys/fs/cgroup
        for controllers in $(cut -d: -f2 /proc/self/cgroup); do
            mkdir "root/sys/fs/cgroup/${controllers#name=}"
            case $controllers in name=*) options=none,$controllers ;; *) options=$controllers ;; esac
            mount -t cgroup -o "$options" none "root/sys/fs/cgroup/${controllers#name=}"
        done
    fi
    # dockerd and systemd would raise limits of the whole machine.
    for settings in kernel vm fs; do
        mount --bind -o ro "root/proc/sys/$settings" "root/proc/sys/$settings"
    done
    cd root
    mkdir old
    pivot_root . old
    cd /
    umount -l /old
    mount --make-rshared /
}
