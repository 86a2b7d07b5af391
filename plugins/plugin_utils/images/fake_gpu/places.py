"""Where the parts find each other."""

SOCKET_DIR = "/run/nixlops-fake-gpu"  # on the node, and at the same path in pods
SOCKET = f"{SOCKET_DIR}/workloads.sock"
PLUGIN_DIR = "/var/lib/kubelet/device-plugins"
CONFIG = "/etc/fake-gpu/config.json"
PORT = 9400
DEVICES_VARIABLE = "FAKE_GPU_DEVICES"
# A client sends one line of JSON, and gets one of these lines.
DONE, REFUSED = b"0\n", b"1 "
