# The first process of the container testbed, in namespaces of its own. See engines.py.
set -eu
folder=$1 tree=$2 mirror=$3 wheels=$4 toolkit=$5 password=$6
shift 6
hub=10.78.0.254
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

. "$(dirname "$0")/tree.sh"
bind data "$folder/data"  # the same path on both sides, for the check of free space
bind sockets /sockets
bind "$mirror" /mirror
bind "$wheels" /wheels
if [ -n "$toolkit" ]; then
    cp -R gpu_machine/. root
    bind gpu_machine/usr/share/nvidia-smi /usr/share/nvidia-smi  # tests change the GPUs
    bind "$toolkit" /toolkit
fi
mount --rbind /dev root/dev
enter_tree
echo "nameserver $hub" > /etc/resolv.conf

ip netns attach main 1
ip link set lo up
ip link add hub type bridge
ip address add $hub/24 dev hub
ip link set hub up
# dockerd makes this namespace drop what it has not asked to forward.
iptables --append FORWARD --in-interface hub --out-interface hub --jump ACCEPT

registry() {
    cat > "/run/registry-$1.yml" <<END
version: 0.1
log: {level: warn}
http: {addr: "$hub:$1"}
storage: {filesystem: {rootdirectory: $2}}
$3
END
    docker-registry serve "/run/registry-$1.yml" > "/sockets/registry-$1.log" 2>&1 &
}
htpasswd -Bbn tester "$password" > /run/htpasswd
registry 5000 /mirror ""
registry 5002 "$folder/data/registry" "auth: {htpasswd: {realm: testbed, path: /run/htpasswd}}"
busybox httpd -p $hub:8000 -h /wheels
[ -z "$toolkit" ] || busybox httpd -p $hub:8001 -h /toolkit

engine() {
    name=$1
    shift
    "$@" --host "unix:///sockets/$name.sock" --pidfile "/run/$name.pid" \
        --data-root "$folder/data/$name" --exec-root "/run/$name" --cgroup-parent "/$name" \
        --registry-mirror http://$hub:5000 --insecure-registry $hub:5000 \
        --insecure-registry $hub:5002 > "/sockets/$name.log" 2>&1 &
}
engine main dockerd

number=0
for host in "$@"; do
    number=$((number + 1))
    ip netns add "$host"
    ip link add "to-$host" type veth peer name eth0 netns "$host"
    ip link set "to-$host" master hub up
    ip -n "$host" address add "10.78.0.$number/24" dev eth0
    ip -n "$host" link set eth0 up
    ip -n "$host" link set lo up
    engine "$host" nsenter "--net=/run/netns/$host" dockerd --bridge none --iptables=false
done
sleep 3600
