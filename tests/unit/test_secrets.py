"""What may be shown, what is masked, and who can signal."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract.masking import Secrets
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.signing import Signer
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import hidden
from support.plans import settings
from support.stored_runs import RDMA, initiator_log, nodes, store

import nixlops

KEPT = {
    "UCX_TLS": "rc,cuda_copy",
    "UCX_IB_PKEY": "0x8001",
    "NIXL_LOG_LEVEL": "DEBUG",
    "FI_PROVIDER": "efa",
    "CUDA_VISIBLE_DEVICES": "0,1",
    "LD_LIBRARY_PATH": "/opt/ucx/lib",
    "TMPDIR": "/scratch",
}
LARGE = {"start_block_size": "64MiB"}
HIDDEN = ["PGPASSWORD", "NGC_APIKEY", "DB_PASS", "SITE", "NVIDIA_API_KEY", "VAULT_PATH", "my_login"]


def test_only_variables_that_matter_to_a_transfer_keep_their_values():
    given = settings(env=KEPT | dict.fromkeys(HIDDEN, "hunter2"))
    assert given.tests.env.items() >= KEPT.items() and "hunter2" not in repr(given.tests.env)
    assert Secrets(given.tests.secrets).reveal(given.tests.env) == KEPT | dict.fromkeys(
        HIDDEN, "hunter2"
    )


def test_two_values_with_one_mark_stay_apart(monkeypatch):
    monkeypatch.setattr(hidden, "placeholder", lambda name, _: f"<hidden {name} 0000>")
    given = settings(suite=[{"env": {"SITE": value}} for value in "xy"])
    assert [Secrets(given.tests.secrets).reveal(e.env)["SITE"] for e in given.tests.entries] == [
        "x",
        "y",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "export HF_TOKEN=hunter2",
        "+ export site_login='hunter2 x'",
        'declare -x SITE="a \\" hunter2"',
        "[pod/a/c] + PGPASSWORD=hunter2 nixlbench",
        "DB_PASS=correct hunter2 horse",
        "docker run -e NGC_APIKEY=hunter2 image",
        "      SITE_LOGIN:  hunter2",
        '{"SITE_LOGIN": "hunter2", "n": 1}',
        '{"password":"hunter2"}',
        "api_key: hunter2",
        "helm login --password hunter2 x",
        "> Authorization: Bearer hunter2",
        "git clone https://hunter2@example.com/x",
        "setenv SITE hunter2",
    ],
)
def test_a_value_in_a_loose_log_reaches_no_report(tmp_path, line):
    (tmp_path / "a.log").write_text(f"{line}\n{initiator_log('a', 47)}")
    assert nixlops.analyze(tmp_path / "a.log", output_dir=tmp_path / "out").passed
    assert [file for file in (tmp_path / "out").iterdir() if "hunter2" in file.read_text()] == []


@pytest.mark.parametrize(
    "line",
    [
        *(f"+ export {name}={value}" for name, value in KEPT.items()),
        "UCX  ERROR remote key: cannot be unpacked (rkey=0x1 lkey=0x2)",
        "ERROR: unknown command line flag 'x'",
        "NIXL Xfer failed with status: NIXL_ERR_BACKEND",
    ],
)
def test_what_explains_a_transfer_is_kept(line):
    assert Secrets({}).mask(line) == line


def test_a_hidden_value_garbles_nothing_that_is_judged():
    log = initiator_log("node-17", 47, RDMA) + "Consistency check failed for iov 0:0\n"
    values = ["67108864", "mlx5_0", "node-17", "failed", "pairwise", "Consistency"]
    assert Secrets(dict(zip("abcdef", values, strict=True))).mask(log) == log


def test_a_value_that_a_run_folder_holds_in_the_clear_reaches_no_report(tmp_path):
    outcome = {"env": {"PGPASSWORD": "hunter2", "UCX_TLS": "rc"}, "said": ["Error: hunter2\n", ""]}
    outcome["exit_codes"] = [1, 0]
    run = store(tmp_path / "run", nodes("ab"), lambda _: outcome)
    [rank, _] = nixlops.analyze(run, output_dir=tmp_path / "out").tests[0].ranks
    assert rank.env == {"PGPASSWORD": "********", "UCX_TLS": "rc"}
    assert [file for file in (tmp_path / "out").iterdir() if "hunter2" in file.read_text()] == []


def test_a_baseline_with_another_hidden_value_is_refused_without_showing_either(tmp_path):
    first, same, other = (
        store(tmp_path / str(n), nodes("ab"), suite=[{**LARGE, "env": {"SITE": f"hunter{value}"}}])
        for n, value in enumerate("223")
    )
    assert nixlops.compare(first, same).passed
    with pytest.raises(nixlops.NixlopsError, match=r"env SITE has another value$") as refusal:
        nixlops.compare(first, other)
    assert "hunter" not in str(refusal.value)


def test_only_the_runs_secret_makes_a_signal():
    signer = Signer("secret")
    sealed = signer.sealed("inbox/a/1/end", "ok = 100%")
    assert signer.opened(sealed) == ("inbox/a/1/end", "ok = 100%")
    forged = [Signer("guess").sealed("inbox/a/1/end", "ok"), sealed.replace("/a/", "/b/"), "", "é="]
    assert list(map(signer.opened, forged)) == [None] * 4
