"""What a worker does first in a pod, on a stand-in file system."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract.names import TCP_IS_GUESSED
from ansible_collections.nixlops.bench.plugins.module_utils.worker import pod

from nixlops import NixlopsError

PCI = "sys/bus/pci/devices/0000:18:00.0"


def with_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_driver_is_found_where_gke_mounts_it(tmp_path):
    env = {"PATH": "/usr/bin"}
    pod.prepare(env, tmp_path)
    assert env == {"PATH": "/usr/bin"}
    driver = tmp_path / "usr/local/nvidia"
    with_files(driver, {"bin/nvidia-smi": "", "lib64/libcuda.so.1": ""})
    for _ in range(2):
        pod.prepare(env, tmp_path)
        assert env == {"PATH": f"/usr/bin:{driver}/bin", "LD_LIBRARY_PATH": f"{driver}/lib64"}


@pytest.mark.parametrize(
    "files",
    [
        {"sys/class/infiniband/bnxt_re0/node_type": ""},
        {f"{PCI}/vendor": "0x15b3\n", f"{PCI}/class": "0x020000\n"},
        {f"{PCI}/vendor": "0x8086\n", f"{PCI}/class": "0x020700\n"},
        {f"{PCI}/vendor": "0x1d0f\n", f"{PCI}/device": "0xefa1\n"},
    ],
)
def test_a_guess_of_tcp_does_not_stand_beside_rdma_hardware(tmp_path, files):
    root = with_files(tmp_path, files)
    with pytest.raises(NixlopsError, match="set nixlops_pod_profile"):
        pod.prepare({TCP_IS_GUESSED: "1"}, root)
    pod.prepare({}, root)  # the user has asked for TCP
    pod.prepare({TCP_IS_GUESSED: "1"}, with_files(root, {"dev/infiniband/uverbs0": ""}))


def test_an_ordinary_nic_of_amazon_is_no_sign(tmp_path):
    files = {f"{PCI}/vendor": "0x1d0f\n", f"{PCI}/device": "0xec20\n", f"{PCI}/class": "0x020000"}
    env = {TCP_IS_GUESSED: "1"}
    pod.prepare(env, with_files(tmp_path, files))
    assert env == {TCP_IS_GUESSED: "1"}
