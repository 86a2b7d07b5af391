"""Each layout of files, against what real releases of containerd load of it. No daemon runs."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils import versions
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import containerd
from support.gpu_node import write
from support.runtimes import apply, checks
from testbed import trees

from nixlops import NixlopsError

OLD, NEW = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
FURTHER = list(filter(None, os.environ.get("NIXLOPS_TEST_CONTAINERD", "").split(":")))


def entry(name, plugin=OLD):
    program = 'BinaryName = "/opt/nvidia", ' * (name == "nvidia")
    return (
        f'[plugins."{plugin}".containerd.runtimes.{name}]\nruntime_type = "io.containerd.runc.v2"\n'
        f"options = {{ {program}SystemdCgroup = true }}\n"
    )


def main(pattern, version=2):
    runc = entry("runc", NEW if version > 2 else OLD)
    return f'version = {version}\nimports = ["{pattern}"]\n{runc}'


class Node:
    def __init__(self, root, binary):
        self.root, self.binary, self.folder = root, binary, root / "etc/containerd"
        for folder in (root, self.folder):
            (folder / "bin").mkdir(parents=True)
            (folder / "bin/containerd").symlink_to(binary)
        self.release = versions.numbers(versions.find(self._ask("--version")))

    def _ask(self, *words):
        return subprocess.check_output([self.binary, *words], cwd="/", text=True)

    def write(self, files):
        write(
            self.folder,
            {name: text.replace("ABS", str(self.folder)) for name, text in files.items()},
        )

    def apply(self):
        return apply("containerd", self.folder / "config.toml")

    @property
    def check(self):
        return checks(self.root, "containerd")["toolkit-runtime"]

    @property
    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*.toml*") if path.is_file()}

    @property
    def drivers(self):
        """Of each runtime that the binary loads, whether it uses systemd's cgroups."""
        dump = self._ask("--config", self.folder / "config.toml", "config", "dump")
        plugins = tomllib.loads(dump)["plugins"]
        runtimes = (plugins.get(NEW) or plugins[OLD])["containerd"]["runtimes"]
        return {n: r.get("options", {}).get("SystemdCgroup", False) for n, r in runtimes.items()}

    def refuses(self, message):
        before = self.files
        with pytest.raises(NixlopsError, match=message) as refusal:
            self.apply()
        assert (self.check.level, self.check.message) == ("fail", str(refusal.value))
        assert not self.check.faulty and self.files == before


@pytest.fixture(params=[trees.node, trees.gpu_host, *FURTHER])
def node(request, tmp_path):
    """Debian 12 has 1.6.20, and Debian 13 has 1.7.24."""
    given = request.param
    return Node(tmp_path, given() / "usr/bin/containerd" if callable(given) else Path(given))


SITE = f'version = 2\n[plugins."{OLD}"]\nmax_concurrent_downloads = 7\n'


@pytest.mark.parametrize(
    "files",
    [
        {"config.toml": main("site.d/*.toml"), "site.d/a.toml": SITE},
        {"config.toml": main("site.d/*.toml"), "site.d/a.toml": entry("runc") + entry("nvidia")},
        {"config.toml": main("ABS/site.d/*.toml"), "site.d/.hidden.toml": SITE},
        {"config.toml": main("ABS/site/*"), "site/a.toml": SITE},
        {"config.toml": main("ABS/s*/[^b]*.toml"), "s1/a.toml": SITE, "s1/b.toml": SITE},
        {"config.toml": main("s/a.toml"), "s/a.toml": 'imports = ["b*.toml"]', "s/b.toml": SITE},
    ],
    ids=["relative", "relative, with nvidia", "hidden", "any name", "class", "nested"],
)
def test_the_edit_takes_effect_and_runc_keeps_its_driver(node, files):
    node.write(files)
    before = node.drivers
    assert (node.check.level == "fail") == ("nvidia" not in before)
    assert node.apply()["changed"] == ("nvidia" not in before)
    assert node.drivers == dict.fromkeys(("runc", "nvidia"), before["runc"])
    assert not node.apply()["changed"] and node.check.level != "fail"


@pytest.mark.parametrize(("folder", "has_nvidia"), [("ABS", True), ("ABS", False), (".", True)])
def test_a_drop_in_of_a_newer_version_is_named(node, folder, has_nvidia):
    """Also where it stops the daemon only after an upgrade."""
    if node.release >= (2, 4):
        pytest.skip("2.4 migrates each file by itself")
    drop_in = "version = 4\n" + entry("nvidia" if has_nvidia else "other", NEW)
    node.write({"config.toml": main(f"{folder}/conf.d/*.toml"), "conf.d/99.toml": drop_in})
    node.refuses(r"conf\.d/99\.toml has version 4, but .*config\.toml has version 2")


def test_a_newer_drop_in_passes_only_where_it_works(node):
    drop_in = "version = 3\n" + entry("runc", NEW) + entry("nvidia", NEW)
    node.write({"config.toml": main("ABS/conf.d/*.toml"), "conf.d/99.toml": drop_in})
    if node.release >= (2,) and node.release[:2] != (2, 3):
        assert not node.apply()["changed"] and node.drivers == {"runc": True, "nvidia": True}
    else:
        node.refuses("has version 3, but")


@pytest.mark.parametrize("version", [3, 4])
def test_a_version_is_taken_only_by_releases_that_know_it(node, version):
    node.write({"config.toml": main("ABS/conf.d/*.toml", version)})
    if node.release >= {3: (2,), 4: (2, 3)}[version]:
        assert node.apply()["changed"] and node.drivers == {"runc": True, "nvidia": True}
    else:
        node.refuses("refuses|does not apply")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('oom_score = "high"\n', "refuses .* as it is"),
        ('disabled_plugins = ["cri"]\n', "refuses .* as it is: .*invalid disabled plugin"),
        (f'[plugins."{OLD}".containerd]\ndefault_runtime_name = "gone"\n', "without its CRI"),
    ],
)
def test_files_that_need_no_change_but_stop_the_daemon_fail(node, text, message):
    node.write({"config.toml": f"version = 2\n{text}{entry('runc')}{entry('nvidia')}"})
    node.refuses(message)


def test_a_backup_that_would_be_imported_is_not_made(node):
    node.write({"config.toml": main("ABS/site-*"), "site-a.toml": SITE})
    with pytest.raises(NixlopsError, match="would load the backup"):
        node.apply()
    assert len(node.files) == 2


def test_an_edit_that_turns_out_not_to_be_loaded_is_taken_back(node, monkeypatch):
    """As if a release found its imports in a way that is not known here."""
    node.write({"config.toml": main("ABS/none/*.toml"), "site.toml": SITE + entry("runc")})
    site = node.folder / "site.toml"
    monkeypatch.setattr(containerd.imports, "imported_by", lambda *_: [site])
    with pytest.raises(NixlopsError, match=r"does not apply .* restored"):
        node.apply()
    assert site.read_text() == SITE + entry("runc")
