import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts import cdi
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import (
    cdi_specs,
    package_managers,
)
from support.gpu_node import write
from support.plans import settings
from support.runtimes import Bare, program

from nixlops import NixlopsError

SPEC = """kind: nvidia.com/gpu
devices:
  - name: GPU-1
    containerEdits:
      deviceNodes:
        - path: /dev/nvidia0
          hostPath: /driver/dev/nvidia0
containerEdits:
  hooks:
    - {hookName: createContainer, path: /hook}
  mounts:
    - hostPath: "/lib/with blank.so"  # a comment
      containerPath: /elsewhere
    # - hostPath: /commented
"""


def test_options_are_read_as_users_write_them():
    keys = "{nvidia-container-cli: {no-cgroups: 'yes'}, nvidia-container-runtime.runtimes: 'a:b'}"
    options = settings(
        toolkit_manage="False", toolkit_runtimes="Docker, CRI-O", toolkit_settings=keys
    ).toolkit
    assert (options.manage, options.runtimes) == (False, ["docker", "crio"])
    assert list(options.settings.values()) == [True, ["a", "b"]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("manage", "maybe", "use true or false"),
        ("runtimes", "podman", "use one of docker, containerd, crio"),
        ("runtimes", [], "is empty"),
        ("version", 1.2, "such as 1.20.0-1"),
        ("version", "1.20.0 --purge", "such as 1.20.0-1"),
        ("repository", "https://me:hunter2@mirror/x", "holds a login"),
        ("repository", "https://mirror/x\ndeb [trusted=yes] http://other /", "no blank"),
        ("verify_image", "--privileged", "not the name of an image"),
        ("verify_image", "me:hunter2@example.com/image", "holds a login"),
        ("settings", {"nvidia-container-runtime.mod": "cdi"}, "did you mean .*runtime.mode"),
        ("settings", {"nvidia-container-runtime.mode": "cid"}, "use one of auto"),
        ("settings", {"disable-require": "perhaps"}, "must be true or false"),
        ("settings", {"nvidia-container-cli.environment": [1]}, "a list of strings"),
    ],
)
def test_bad_options_are_refused_by_name(name, value, message):
    with pytest.raises(NixlopsError, match=f"nixlops_toolkit_{name}.*{message}") as refusal:
        settings(**{f"toolkit_{name}": value}).check("toolkit")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("release", "manager"),
    [
        ("ID=ubuntu\nID_LIKE=debian", "apt-get"),
        ('VERSION_ID="9"\nID="rhel"', "dnf"),
        ('ID="amzn"\nID_LIKE="fedora"', "dnf"),
        ('ID="opensuse-leap"\nID_LIKE="suse opensuse"', "zypper"),
    ],
)
def test_the_package_manager_follows_from_the_distribution(tmp_path, release, manager):
    write(tmp_path, {"etc/os-release": release})
    with pytest.raises(NixlopsError, match="cannot install on"):
        package_managers.for_node(Bare(tmp_path))
    for name in ("apt-get", "dnf", "zypper"):
        program(tmp_path, name)
    assert package_managers.for_node(Bare(tmp_path)).program == manager


def test_a_spec_is_stale_by_its_paths_on_the_host(tmp_path):
    write(tmp_path, {"etc/cdi/n.yaml": SPEC, "etc/cdi/other.yaml": "kind: other.example/nic"})
    [spec] = cdi.specs(Bare(tmp_path))
    assert spec["missing"] == ["/driver/dev/nvidia0", "/lib/with blank.so", "/hook"]


@pytest.mark.parametrize(("generated", "replaced"), [("GPU-1", False), ("MIG-2", True)])
def test_a_tailored_spec_stays_while_it_names_the_nodes_devices(tmp_path, generated, replaced):
    present = dict.fromkeys(["driver/dev/nvidia0", "lib/with blank.so", "hook"], "")
    write(tmp_path, {"etc/cdi/n.yaml": SPEC, **present})
    output = f"kind: nvidia.com/gpu\nname: {generated}"
    program(tmp_path, "nvidia-ctk", f"echo '{output}' > \"${{3#*=}}\"")
    [file] = cdi_specs.regenerated(Bare(tmp_path), None, True)
    assert file.changed is replaced


def test_a_failed_generation_is_an_error(tmp_path):
    program(tmp_path, "nvidia-ctk", "echo ERROR_LIBRARY_NOT_FOUND >&2; exit 1")
    with pytest.raises(NixlopsError, match="made no spec: ERROR_LIBRARY_NOT_FOUND"):
        cdi_specs.regenerated(Bare(tmp_path), None, True)
