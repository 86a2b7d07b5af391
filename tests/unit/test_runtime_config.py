import codecs
import json
import tempfile
import tomllib
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import containerd, files
from hypothesis import given
from hypothesis import strategies as st
from support.documents import TABLES, leaves, nested, toml_text
from support.gpu_node import write
from support.runtimes import apply, load

from nixlops import NixlopsError

PROGRAM = "/usr/bin/nvidia-container-runtime"
PLUGINS = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
RUNC = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
V2 = f'plugins."{PLUGINS[2]}"'
WITH_RUNC = f"version = 2\n[{V2}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n"
FLAGS = st.fixed_dictionaries({"set_as_default": st.booleans(), "cdi": st.booleans()})


def some(draw, **parts):
    """Unrelated keys, and any of the parts that matter."""
    return draw(TABLES) | {name: part for name, part in parts.items() if draw(st.booleans())}


@st.composite
def configs(draw):
    runtime = draw(st.sampled_from(["docker", "containerd", "crio"]))
    if runtime == "docker":
        runtimes = some(draw, nvidia=some(draw, path="/opt/mine", runtimeArgs=["--debug"]))
        data = some(draw, runtimes=runtimes, features=some(draw, buildkit=True))
        return runtime, json.dumps(data, indent=draw(st.sampled_from([None, 2, "\t"])))
    if runtime == "crio":
        mine, crun = some(draw, runtime_path="/opt/mine"), {"monitor_path": "/conmon"}
        table = some(draw, runtimes=some(draw, nvidia=mine, crun=crun))
        return runtime, draw(toml_text(some(draw, crio=some(draw, runtime=table))))
    version = draw(st.sampled_from(list(PLUGINS)))
    mine = some(draw, options=some(draw, BinaryName="/opt/mine", SystemdCgroup=False))
    table = some(draw, containerd=some(draw, runtimes=some(draw, runc=RUNC, nvidia=mine)))
    data = {"version": version} | some(draw, plugins=nested([PLUGINS[version]], table))
    return runtime, draw(toml_text(data))


@given(configs(), FLAGS, st.booleans())
def test_merging_loses_no_key_and_twice_equals_once(config, flags, with_bom):
    runtime, text = config
    parse = json.loads if runtime == "docker" else tomllib.loads
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_bytes(codecs.BOM_UTF8 * with_bom + text.encode())
        apply(runtime, path, **flags)
        once = path.read_bytes()
        assert not apply(runtime, path, **flags)["changed"]
        assert not apply(runtime, path)["changed"]
        assert path.read_bytes() == once
        reading = load(runtime, path).reading()
    assert leaves(parse(once.decode("utf-8-sig"))).items() >= leaves(parse(text)).items()
    assert once.count(b"# ") == text.count("# ")
    assert reading["program"] and (reading["default"] == "nvidia") == flags["set_as_default"]
    assert reading["cdi"] == (flags["cdi"] or runtime == "crio")


@pytest.mark.parametrize("content", [None, b"", b" \r\n", codecs.BOM_UTF8, b'{"runtimes": null}'])
def test_docker_without_settings(tmp_path, content):
    path = tmp_path / "new/daemon.json"
    if content is not None:
        write(path.parent, {path.name: content})
    apply("docker", path, set_as_default=True, cdi=True)
    assert json.loads(path.read_bytes().decode()) == {
        "runtimes": {"nvidia": {"path": "nvidia-container-runtime", "args": []}},
        "default-runtime": "nvidia",
        "features": {"cdi": True},
    }


@pytest.mark.parametrize(
    ("runtime", "content", "message"),
    [
        ("docker", b'{\r\n"a": 1,\r\n}', r"line [23]: not valid JSON"),
        ("docker", b"{\n// note\n}", "line 2: not valid JSON"),
        ("docker", b'{"features": {"a": "}"},\n"features": {}}', "line 2: .* is there twice"),
        ("docker", b'{\n\n"a": NaN}', "line 3: NaN"),
        ("docker", b"[]", "line 1: expected a JSON object"),
        ("docker", b'{"runtimes": []}', "runtimes is not a JSON object"),
        ("docker", "{}".encode("utf-16"), "line 1: the text is not UTF-8"),
        ("containerd", b"version = 2\n[plugins\n", "line 2: expected ]"),
        ("containerd", b'version = "2"', "version is not a number"),
        ("containerd", b'imports = ["gone.toml"]', "which is not there"),
        ("containerd", b"version = 2\nplugins = 1", "plugins is not a table"),
        ("crio", b"[crio]\n# \xe9\n", "line 2: the text is not UTF-8"),
    ],
)
def test_a_malformed_file_is_refused_and_left_as_it_is(tmp_path, runtime, content, message):
    write(tmp_path, {"config": content})
    with pytest.raises(NixlopsError, match=f"^{tmp_path}/config.*{message}"):
        apply(runtime, tmp_path / "config")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_write_keeps_link_mode_and_line_ends_and_leaves_a_backup(tmp_path):
    content = codecs.BOM_UTF8 + '{\r\n\t"labels": ["é"]\r\n}\r\n'.encode()
    write(tmp_path, {"real.json": content})
    (tmp_path / "real.json").chmod(0o640)
    path = tmp_path / "daemon.json"
    path.symlink_to("real.json")
    assert apply("docker", path, check_mode=True)["changed"]
    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (content, 2)
    [backup] = map(Path, apply("docker", path)["backups"])
    assert path.is_symlink() and backup.read_bytes() == content
    assert {file.stat().st_mode & 0o777 for file in (path, backup)} == {0o640}
    assert path.read_bytes().startswith('{\r\n\t"labels": [\r\n\t\t"é"'.encode())


def test_an_edit_that_comes_in_between_is_not_overwritten(tmp_path):
    file = files.ConfigFile(tmp_path / "daemon.json")
    file.text = "{}"
    file.path.write_text("theirs")
    with pytest.raises(NixlopsError, match="changed by another program"):
        file.write()
    assert file.path.read_text() == "theirs"


@pytest.mark.parametrize(
    "line",
    [
        'password = "hun\\"ter2"',
        "identitytoken='hunter2'",
        'auth = """\nhunter2"""',
        'authorization = [\n  "Basic hunter2",\n]',
        '"splunk-token": "hunter2",',
        '"http-proxy": "http://me:p@hunter2@proxy:80"',
        '"http-proxy": "me:hunter2@proxy:80"',
    ],
)
def test_diffs_show_no_secret(line):
    assert "ter2" not in files.masked(line)


@pytest.mark.parametrize("version", PLUGINS)
def test_containerds_entry_is_a_copy_of_runcs(tmp_path, version):
    path, plugin = tmp_path / "config.toml", f'plugins."{PLUGINS[version]}"'
    path.write_text(WITH_RUNC.replace("= 2", f"= {version}").replace(V2, plugin))
    apply("containerd", path, cdi=True, set_as_default=True)
    cri = tomllib.loads(path.read_text())["plugins"][PLUGINS[version]]
    options = {"SystemdCgroup": True, "BinaryName": PROGRAM} | (
        {"Runtime": PROGRAM} if version == 1 else {}
    )
    assert cri["containerd"]["runtimes"]["nvidia"] == {**RUNC, "options": options}
    assert (cri["enable_cdi"], cri["containerd"]["default_runtime_name"]) == (True, "nvidia")


def test_an_entry_that_lacks_runcs_cgroup_driver_gains_it(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(f'{WITH_RUNC}[{V2}.containerd.runtimes.nvidia.options]\nBinaryName = "/mine"\n')
    apply("containerd", path)
    options = load("containerd", path).cri()["containerd"]["runtimes"]["nvidia"]["options"]
    assert options == {"BinaryName": "/mine", "SystemdCgroup": True}
    apply("containerd", path, runtime_path="/other")
    assert load("containerd", path).reading()["program"] == "/other"


@pytest.mark.parametrize(("merges", "cgroups"), [(False, None), (True, True)])
def test_the_import_with_the_last_word_is_edited(tmp_path, monkeypatch, merges, cgroups):
    """Where tables do not merge, that import has already replaced the main file's runc."""
    monkeypatch.setattr(containerd.Containerd, "merges_tables", merges)
    main = f'imports = ["{tmp_path}/conf.d/*.toml", "config.toml"]\n{WITH_RUNC}'
    drop_ins = {"conf.d/a.toml": f"[{V2}]\nx = 1\n", "conf.d/b.toml": "[debug]\n"}
    write(tmp_path, {"config.toml": main, **drop_ins})
    result = apply("containerd", tmp_path / "config.toml")
    assert [diff["after_header"] for diff in result["diff"]] == [f"{tmp_path}/conf.d/a.toml"]
    assert Path(result["backups"][0]).parent == tmp_path
    cri = tomllib.loads((tmp_path / "conf.d/a.toml").read_text())["plugins"][PLUGINS[2]]
    for name in ("runc", "nvidia"):
        assert (
            cri["containerd"]["runtimes"][name].get("options", {}).get("SystemdCgroup") == cgroups
        )


def test_crio_gets_a_drop_in_that_later_ones_do_not_override(tmp_path):
    crun = '[crio.runtime.runtimes.crun]\nruntime_path = "/crun"\nmonitor_path = "/conmon"\n'
    late = '[crio.runtime]\ndefault_runtime = "crun"\n'
    write(tmp_path / "crio.conf.d", {"10-crio.conf": crun, "zz-site": late})
    path = tmp_path / "crio.conf.d/99-nvidia.toml"
    apply("crio", path, set_as_default=True)
    entry = {"runtime_path": PROGRAM, "runtime_type": "oci", "monitor_path": "/conmon"}
    assert tomllib.loads(path.read_text()) == nested(
        ["crio", "runtime", "runtimes", "nvidia"], entry
    )
    assert path.with_name("zz-site").read_text() == late.replace("crun", "nvidia")
    assert len(list(path.parent.iterdir())) == 3  # CRI-O would load a backup too
