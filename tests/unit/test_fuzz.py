"""Seeded damage to valid input. Each parser reads it or names a cause, and none crashes.

NIXLOPS_FUZZ_ROUNDS sets the length of a longer campaign.
"""

import contextlib
import copy
import json
import os
import random
import re
import shutil
from collections import defaultdict
from functools import cached_property

import jsonschema
import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.commands import Finished
from ansible_collections.nixlops.bench.plugins.module_utils.containers.reference import Reference
from ansible_collections.nixlops.bench.plugins.module_utils.facts import (
    engine,
    gpus,
    lldp,
    rdma,
    smi,
)
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import toml_reader
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import given as analysis
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.fake_gpu.options import (
    FakeGpus,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.kind import layout
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import topology
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files, page, terminal
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import (
    plan_file,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.groups import Settings
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv import hub, lists
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv.request import Kv
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    VARIABLES,
    Variables,
)
from support.gpu_node import GpuNode, uuid
from support.runs import ROOT, SCHEMA
from support.stored_runs import RDMA, initiator_log, target_log

import nixlops

ROUNDS = int(os.environ.get("NIXLOPS_FUZZ_ROUNDS", "60"))
FIXTURES = ROOT / "tests/fixtures"
PIECES = [
    *("", " ", "\t", "\n", "\r", "\0", "\x1b[0m", "\ufeff", "\u2028", "é", "²", "٣"),
    *("0", "-1", "0.0", "1e-320", "1e308", "1e999", "9" * 30, "9" * 5000, "NaN", "inf", "Infinity"),
    *('"', "'", "\\", ",", ":", "=", "|", "%", "(", "[", "]", "{", "}", "<", "&", "*", "~x", "@"),
    *(
        "null",
        "true",
        "[]",
        "{}",
        "[[]]",
        '"x"',
        "[" * 2000,
        "x" * 140_000,
        "2026-13-45",
        "!!int x",
    ),
]
VALIDATOR = jsonschema.validators.validator_for(SCHEMA)(SCHEMA)


def damaged(text, rounds=ROUNDS):
    for seed in range(rounds):
        chance, tokens = random.Random(seed), re.findall(r"[\w.]+|\W", text) or [""]
        for _ in range(chance.choice((1, 1, 2, 5))):
            start = chance.randrange(len(tokens))
            span = tokens[start : start + chance.choice((1, 3, 30))]
            tokens[start : start + chance.choice((0, 1, 1, len(span)))] = chance.choice(
                [[chance.choice(PIECES)]] * 4 + [span * 2, [chance.choice(tokens)]]
            )
        yield "".join(tokens[: chance.randrange(len(tokens))] if seed % 10 == 9 else tokens)


def outcomes(read, inputs):
    """Any exception but a NixlopsError fails the test."""
    for given in inputs:
        with contextlib.suppress(nixlops.NixlopsError):
            yield read(given)


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    """A damaged model can look like a Hugging Face id."""
    monkeypatch.setattr(hub, "fetch", lambda *_: tmp_path / "absent")


def kv_traffic(model):
    return Kv.checked(Variables({"nixlops_kv_model": model})).traffic()


SAMPLES = {
    "smi list": (smi.read_list, f"GPU 0: H100 (UUID: {uuid(0)})\n  MIG 1g.10gb Device 0:"),
    "smi versions": (smi.read_versions, "DRIVER version : 580.65\nCUDA Version : 13.0\n"),
    "smi report": (smi.read_report, GpuNode(gpus=1)._report()),
    "smi topology": (smi.read_topology, GpuNode(gpus=2, nics=2)._topology()),
    "smi query": (
        lambda text: gpus.read_query(Finished(0, text, "")),
        f"{uuid(0)}, NVIDIA H100, 81559, 580.65\n",
    ),
    "ibv_devinfo": (
        rdma.read_devinfo,
        "hca_id: mlx5_0\n vendor_id: 0x02c9\n port: 1\n  state: PORT_ACTIVE (4)\n",
    ),
    "lldpctl": (lldp.read_neighbours, (FIXTURES / "lldpctl.stdout").read_text()),
    "slurm topology": (
        lambda text: topology.read(text.splitlines(), ["n01", "n04"]),
        "SwitchName=s1 Level=0 Nodes=n[01-02,04],m\nSwitchName=top Level=1 Switches=s[1-2]\n",
    ),
    "help": (engine.read_help, "  Flags from a/utils.cpp:\n    -backend (Name) type: string\n"),
    "image name": (Reference.parse, f"registry.example.com:5000/a/b:v1@sha256:{'0' * 64}"),
    "elastic plan": (plan_file.parse, "[[0, 1], [0, 1, 2, 3], [0, 1, -2, 3], [0, 3]]"),
    "kv counts": (lambda text: lists.counts("a", text, 1 << 24), "[1,024, 32k, 8192]"),
    "kv times": (lambda text: lists.milliseconds("a", text), "50 ms, 0.2s,7"),
    "kv sizes": (kv_traffic, "layers=36,kv_heads=8,head_dim=64,window=128,window_layers=18"),
    "kv config": (
        kv_traffic,
        # As YAML, which more of the damage leaves readable.
        "{model_type: a, dtype: float16, text_config: {num_hidden_layers: 2, head_dim: 8, "
        "num_key_value_heads: 2, sliding_window: 4, use_sliding_window: true, "
        "layer_types: [full_attention, sliding_attention]}, "
        "quantization_config: {kv_cache_scheme: {num_bits: 8, type: float}}}",
    ),
    "toml": (
        lambda text: toml_reader.Document(text).data,
        'v = 2\n[a."b.c"]\nd = [1.5, "e\\u00e9", {f = 1979-05-27}] # g\n',
    ),
    "kind config": (
        layout.read_config,
        "kind: Cluster\nnodes:\n- {role: worker, labels: {a: 1}}",
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_text(name):
    read, sample = SAMPLES[name]
    intact = read(sample)
    assert intact
    assert any(outcome != intact for outcome in list(outcomes(read, damaged(sample, 3 * ROUNDS))))


def judged(path):
    """It must also be possible to report whatever has been read."""
    results = nixlops.analyze(path)
    VALIDATOR.validate(json.loads("".join(files.as_json(results))))
    assert terminal.results_text(results) and list(files.as_junit(results))
    with page.rendering(results, analysis.run_at([path])) as pieces:
        assert list(pieces)
    return results


@pytest.mark.parametrize(
    "log",
    [
        initiator_log("a", 47.5, RDMA) + target_log("b"),
        (FIXTURES / "posix.stdout").read_text(),
        '{"probe": "start", "role": "initiator", "options": {"backend": "UCX", "op_type": "READ",'
        ' "start_block_size": 4194304, "max_block_size": 4194304, "start_batch_size": 1,'
        ' "max_batch_size": 1}}\n{"probe": "row", "block_size": 4194304, "batch_size": 1,'
        ' "bandwidth_gb_s": 1.5, "avg_latency_us": 2.5}\n',
    ],
    ids=["nixlbench", "storage", "probe"],
)
def test_a_loose_log(tmp_path, log):
    def read(text):
        (tmp_path / "a.log").write_text(text)
        return judged(tmp_path / "a.log")

    assert read(log).passed
    found = list(outcomes(read, damaged(log)))
    assert all(test.rows for results in found for test in results.tests if test.passed)
    assert not all(results.passed for results in found)


def test_an_elastic_log(tmp_path):
    run = shutil.copytree(FIXTURES / "format-1-elastic", tmp_path / "run")
    [log] = run.glob("logs/*/attempt1/rank0.stdout")
    record = json.loads(log.with_suffix(".json").read_text())

    def read(text):
        record["bytes"]["stdout"] = log.write_bytes(text.encode())
        log.with_suffix(".json").write_text(json.dumps(record))
        return judged(run).passed

    assert set(outcomes(read, damaged(log.read_text()))) == {True, False}


WRITTEN = {
    "suite": "[{backend: UCX, op_type: WRITE, max_block_size: 4MiB, env: {A: 1}}]",
    "options": '{"num_iter": "1,000", "enable_pt": "yes", "total_buffer_size": "1.5 GiB"}',
    "pairs": "[[a, b], [b, c]]",
    "env": "{UCX_TLS: 'rc,self'}",
    "port_range": "30000-30100",
    "etcd_endpoint": "https://[fd00::1]:2379, https://b",
    "expected_gb_s": "47.5",
    "rails": "[mlx5_0, mlx5_1:1]",
    "switch": "{0: leaf1, mlx5_1:1: 2}",
    "load": "[duplex, incast]",
    "oversubscription": "3:1",
    "nvlink": "true",
    "checks": "{acs: waive}",
    "pod_resources": "{memory: 8Gi, cpu: 2}",
    "tolerations": "[{key: a, operator: Exists}]",
    "slurm_nodes": "gpu[01-04]",
    "kv_model": "{layers: 61, kv_lora_rank: 512, qk_rope_head_dim: 64}",
    "kv_tokens": "1024,32k",
    "kv_dtype": "fp8",
    "kv_prefill": "[a, 'b:!c']",
    "kv_target_ms": "50ms",
    "toolkit_settings": "{a.b: true}",
}
GROUPS = [name for name, value in vars(Settings).items() if isinstance(value, cached_property)]


class Watched(dict):
    def get(self, name, default=None):
        self.asked.add(name)
        return super().get(name, default)


def parse(group, variables):
    if group == "KV cache":
        variables = copy.copy(variables)
        variables.setdefault("nixlops_kv_model", WRITTEN["kv_model"])
        return Kv.checked(Variables(variables)).check_runnable()
    settings = Settings(variables, TRAITS)
    settings.is_elastic, settings.builds_fake_gpus = True, group == "their image"
    group = group.replace("their image", "images")
    return settings.check(group) if group in GROUPS else FakeGpus.checked(settings.variables)


def test_every_variable():
    readers = defaultdict(list)
    for group in (*GROUPS, "fake GPUs", "their image", "KV cache"):
        watched = Watched()
        watched.asked = set()
        parse(group, watched)
        for name in watched.asked:
            readers[name].append(group)
    assert VARIABLES.keys() - readers.keys() == {"nixlops_kind_gpus"}

    def read(variables):
        [name] = variables
        for group in readers[name]:
            parse(group, variables)

    given = []
    for name, default in VARIABLES.items():
        written = WRITTEN.get(name.removeprefix("nixlops_"))
        rounds = ROUNDS // (3 if written else 30)
        given += [{name: text} for text in damaged(written or str(default or ""), rounds)]
    assert 0 < len(list(outcomes(read, given))) < len(given)
