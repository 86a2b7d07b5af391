import pytest

LIST = "/etc/apt/sources.list.d/nvidia-container-toolkit.list"
QUICK = {"toolkit_verify_image": ""}


def version(host):
    return host.sh("nvidia-ctk --version").split()[-1]


def test_a_new_version_waits_while_a_container_uses_gpus(bench, fresh):
    bench.passes("toolkit", toolkit_version="1.19.1", **QUICK)
    with_gpus = "--runtime=nvidia --env=NVIDIA_VISIBLE_DEVICES=all"
    fresh.sh(f"docker run --detach --name=busy {with_gpus} ubuntu:24.04 sleep 600")
    bench.passes("toolkit", toolkit_version="1.21.0", **QUICK)
    assert "installing 1.21.0-1 could take the GPUs from 1 running container(s)" in bench.output
    assert version(fresh) == "1.19.1"
    bench.passes("toolkit", toolkit_version="1.21.0", toolkit_restart=True, **QUICK)
    assert version(fresh) == "1.21.0"
    assert "disable-require" in fresh.sh("cat /etc/nvidia-container-runtime/config.toml.*.bak")
    bench.passes("toolkit", **QUICK)
    assert not bench.changed


def test_a_source_that_is_there_is_used_and_one_that_fails_is_taken_out(bench, fresh):
    key = "http://127.0.0.1:8000/gpgkey"
    bench.fails("toolkit", toolkit_repository="http://127.0.0.1:8000/typo", toolkit_key_url=key)
    assert "apt-get failed" in bench.output
    assert not fresh.infra.file(LIST).exists
    fresh.sh("cp /srv/packages/gpgkey /etc/apt/old.asc; apt-get update")
    source = "deb [signed-by=/etc/apt/old.asc] http://127.0.0.1:8000/stable/deb/$(ARCH) /\n"
    fresh.write("/etc/apt/sources.list.d/old.list", source)
    bench.passes("toolkit", **QUICK)
    assert (version(fresh), fresh.infra.file(LIST).exists) == ("1.20.0", False)
    fresh.sh("apt-get update")


@pytest.mark.parametrize(
    "release", ['ID="rocky"\nID_LIKE="rhel centos fedora"', 'ID="sles"\nID_LIKE="suse"']
)
def test_dnf_and_zypper_install_and_downgrade(bench, fresh, release):
    """They are Debian's builds, and the host only poses as another distribution."""
    fresh.sh("rm /etc/os-release")
    fresh.write("/etc/os-release", f"{release}\n")
    for wanted in ("1.20.0", "1.19.1"):
        bench.passes("toolkit", toolkit_version=wanted, **QUICK)
        found = fresh.sh("rpm --query --all --queryformat='%{VERSION} ' '*nvidia*'")
        assert found.split() == [wanted] * 4
    bench.passes("toolkit", toolkit_version="1.19.1", **QUICK)
    assert not bench.changed
