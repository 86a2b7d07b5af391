"""From a model to the sizes of its KV cache, in the variables and in `nixlops kv`."""

import contextlib
import importlib.util
import json
import os
import socket
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv import hub as kv_hub
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv.request import PINNED, Kv
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import Variables
from support import web

from nixlops import NixlopsError, cli


def config(family, layers, heads, kv_heads=None, **more):
    of_kv = {"num_key_value_heads": kv_heads} if kv_heads else {}
    sizes = {"num_hidden_layers": layers, "num_attention_heads": heads, **of_kv}
    return {"model_type": family, "torch_dtype": "bfloat16", **sizes, **more}


LLAMA_8B = config("llama", 32, 32, 8, hidden_size=4096)
LLAMA_70B = config("llama", 80, 64, 8, hidden_size=8192)
QWEN3 = config("qwen3_moe", 94, 64, 4, hidden_size=4096, head_dim=128)
R1 = config("deepseek_v3", 61, 128, 128, kv_lora_rank=512, qk_rope_head_dim=64, v_head_dim=128)
GPT_OSS = config("gpt_oss", 36, 64, 8, hidden_size=2880, head_dim=64, sliding_window=128)
GPT_OSS["layer_types"] = ["sliding_attention", "full_attention"] * 18
GPT2 = {"model_type": "gpt2", "n_layer": 12, "n_head": 12, "n_embd": 768}
SMOLLM2 = config("llama", 30, 9, 3, hidden_size=576)
SIZES = "layers=80,kv_heads=8,head_dim=128"


def kv(model=SIZES, **given):
    given["model"] = model
    return Kv.checked(Variables({f"nixlops_kv_{name}": value for name, value in given.items()}))


def saved(folder, document=LLAMA_70B, encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(document), encoding)
    return folder


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kv_hub, "fetch", lambda *asked: pytest.fail(f"asked the Hub for {asked}"))


@pytest.fixture
def command(tmp_path, capsys):
    def run(document, *flags):
        assert cli.main(["kv", "--model", str(saved(tmp_path / "m", document)), *flags]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in flags else output

    return run


@pytest.mark.parametrize(
    ("model", "tp", "per_token", "descriptors", "kib", "megabytes", "ms"),
    [
        (LLAMA_8B, 1, 131_072, 4096, 256, 1073.7, 21.5),
        (LLAMA_70B, 8, 327_680, 10_240, 32, 335.5, 6.7),
        (QWEN3, 8, 192_512, 12_032, 32, 394.3, 7.9),
        (R1, 1, 70_272, 7808, 72, 575.7, 11.5),
        (R1, 32, 70_272, 7808, 72, 575.7, 11.5),
        (GPT_OSS, 8, 36_864, 2358, 16, 38.6, 0.8),
    ],
)
def test_the_worked_models(command, model, tp, per_token, descriptors, kib, megabytes, ms):
    flags = ["--tokens", "8192", "--tp", str(tp), "--json"]
    found = command(model, *flags)
    assert (found["descriptors"], found["descriptor_bytes"]) == (descriptors, kib * 1024)
    assert found["bytes_per_rank"] == descriptors * kib * 1024 == found["total_bytes"] // tp
    assert round(found["bytes_per_rank"] / 1e6, 1) == megabytes
    assert (found["bytes_per_token"], round(found["wire_ms"], 1)) == (per_token, ms)
    assert 2 * command(model, *flags, "--dtype", "fp8")["total_bytes"] == found["total_bytes"]


@pytest.mark.parametrize(
    ("model", "dtype", "measured"),
    [(GPT2, "fp32", 9_437_184), (GPT2, "bf16", 4_718_592), (SMOLLM2, "auto", 2_949_120)],
)
def test_the_caches_that_transformers_made(command, model, dtype, measured):
    """Of openai-community/gpt2 and HuggingFaceTB/SmolLM2-135M-Instruct, in transformers 5.27.1."""
    found = command(model, "--tokens", "128", "--dtype", dtype, "--json")
    assert found["bytes_per_rank"] == measured


def small(family, **more):
    return config(family, 7, 6, 2, hidden_size=96, **more)


FALCON = config("falcon", 7, 6, hidden_size=96, num_kv_heads=2, multi_query=True)
CHATGLM = {"model_type": "chatglm", "num_layers": 7, "num_attention_heads": 6, "kv_channels": 8}
WINDOW = {"sliding_window": 8, "head_dim": 16}
GEMMA3 = {"model_type": "gemma3_text", "num_hidden_layers": 34, "sliding_window": 1024}
DBRX = {"model_type": "dbrx", "n_layers": 7, "n_heads": 6, "d_model": 96}


@pytest.mark.parametrize(
    ("model", "expected"),  # layers, heads, a head's bytes, and the layers with a window
    [
        (FALCON, (7, 1, 64, 0)),
        (FALCON | {"new_decoder_architecture": True}, (7, 2, 64, 0)),
        (CHATGLM | {"multi_query_attention": True, "multi_query_group_num": 2}, (7, 2, 32, 0)),
        (CHATGLM | {"multi_query_attention": False, "multi_query_group_num": 1}, (7, 6, 32, 0)),
        (DBRX | {"attn_config": {"kv_n_heads": 3}}, (7, 3, 64, 0)),
        (small("llama", head_dim=None), (7, 2, 64, 0)),
        (small("llama", head_dim=0), (7, 2, 64, 0)),
        (small("a", head_dim=24, v_head_dim=16), (7, 2, 80, 0)),
        (small("mistral", **WINDOW), (7, 2, 64, 7)),
        (small("mistral", sliding_window=None), (7, 2, 64, 0)),
        (small("phi3", **WINDOW, max_position_embeddings=8), (7, 2, 64, 0)),
        (small("gemma2", **WINDOW, sliding_window_size=8), (7, 2, 64, 4)),
        (small("gemma3_text", **WINDOW), (7, 2, 64, 6)),
        (small("gemma3_text", **WINDOW, sliding_window_pattern=3), (7, 2, 64, 5)),
        (small("exaone4", **WINDOW, sliding_window_pattern="LLLG"), (7, 2, 64, 6)),
        (small("qwen2", **WINDOW), (7, 2, 64, 0)),
        (small("qwen2", **WINDOW, use_sliding_window=True, max_window_layers=2), (7, 2, 64, 5)),
        (small("minimax_m2", head_dim=16, attn_type_list=[1] * 7), (7, 2, 64, 0)),
        (GPT_OSS | {"use_sliding_window": False}, (36, 8, 256, 0)),
        ({"model_type": "gemma3", "text_config": GEMMA3}, (34, 4, 1024, 29)),
        ({"model_type": "internvl_chat", "llm_config": small("qwen2")}, (7, 2, 64, 0)),
        (R1 | {"index_head_dim": 128}, (61, 1, 1152 + 132, 0)),
        (SIZES, (80, 8, 512, 0)),
        ("layers = 80, kv_heads = 8 head_dim=128", (80, 8, 512, 0)),
        ("{layers: 80, num_key_value_heads: 8, head_dim: '128', dtype: fp16}", (80, 8, 512, 0)),
        ("layers=61,kv_lora_rank=512,qk_rope_head_dim=64", (61, 1, 1152, 0)),
        (f"{SIZES},window=128", (80, 8, 512, 80)),
        (f"{SIZES},window=128,window_layers=20", (80, 8, 512, 20)),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768}, (12, 12, 256, 0)),
    ],
)
def test_a_shape(model, expected):
    cache = kv(model).cache
    assert (cache.layers, cache.heads, cache.token_bytes, cache.window_layers) == expected


@pytest.mark.parametrize(
    ("model", "key"),
    [
        *(
            (small("a", **{key: value}), key)
            for key, value in {
                "compress_ratios": [4],
                "num_kv_shared_layers": 2,
                "per_layer_config": {"0": {}},
                "block_configs": [{}],
                "mamba_d_state": 16,
                "full_attention_interval": 4,
                "attention_chunk_size": 8192,
                "is_encoder_decoder": True,
                "cross_attention_layers": [3],
                "layer_types": ["linear_attention"] * 7,
                "sliding_window": 8,
                "index_head_dim": 128,
                "n_layer": 8,
            }.items()
        ),
        (GPT_OSS | {"num_hidden_layers": 35}, "layer_types"),
        (small("cwm", **WINDOW), "layer_types"),
        (small("qwen3_next"), "model_type"),
        (small("qwen3"), "head_dim"),
        (small("mistral"), "sliding_window"),
        (small("deepseek_v3"), "kv_lora_rank"),
        (small("falcon"), "multi_query"),
        (config("qwen2", 7, 6, hidden_size=96), "num_key_value_heads"),
        (config("a", 7, 6, hidden_size=96, num_query_groups=2), "num_query_groups"),
        ({"model_type": "a", "text_config": small("unknown")}, "head_dim"),
        ({"model_type": "llava", "text_config": {"model_type": "llama"}}, "num_hidden_layers"),
        (R1 | {"index_head_dim": 64}, "index_head_dim"),
    ],
)
def test_a_config_beyond_the_formula(model, key):
    with pytest.raises(NixlopsError, match=rf"^nixlops_kv_model: .*{key}.*give explicit sizes"):
        kv(model)


def quantised(**keys):
    return LLAMA_8B | {"quantization_config": keys}


@pytest.mark.parametrize(
    ("model", "written", "dtype", "note"),
    [
        (LLAMA_8B | {"dtype": "float16"}, None, "fp16", ""),
        (LLAMA_8B, " Half", "fp16", ""),
        (LLAMA_8B, "fp8_e4m3", "fp8", ""),
        (LLAMA_8B | {"torch_dtype": "float32"}, "auto", "bf16", "float32"),
        (GPT2, "", "bf16", "No type"),
        ({"model_type": "a", "dtype": "float16", "text_config": GEMMA3}, None, "fp16", "head_dim"),
        (quantised(quant_method="fp8", kv_cache_scheme=None), None, "bf16", ""),
        (quantised(kv_cache_scheme={"num_bits": 8, "type": "float"}), None, "fp8", "scheme"),
        (quantised(quantization={"kv_cache_quant_algo": "FP8"}), None, "fp8", "algo"),
        (quantised(kv_cache_quant_algo="NVFP4"), "bfloat16", "bf16", ""),
    ],
)
def test_the_type(model, written, dtype, note):
    cache = kv(model, dtype=written).cache
    assert (cache.dtype, bool(cache.notes)) == (dtype, bool(note))
    assert note in " ".join(cache.notes)


def test_deepseeks_own_fp8():
    assert kv(R1 | {"index_head_dim": 128}, dtype="fp8_ds_mla").cache.token_bytes == 656 + 132


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_or_its_folder(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = saved(tmp_path / "Llama-3.1-70B", encoding=encoding)
    for written in (folder, f"./{folder.name}/", folder.name, f"~/{folder.name}/config.json"):
        cache = kv(str(written)).cache
        assert (cache.model, cache.layers) == (folder.name, 80)


def test_a_folder_of_the_hubs_cache(tmp_path):
    model = tmp_path / "models--org--name"
    saved(model / "blobs")
    saved(model / "snapshots/old", LLAMA_8B)
    (model / "snapshots/new").mkdir()
    (model / "snapshots/new/config.json").symlink_to("../../blobs/config.json")
    with pytest.raises(NixlopsError, match="several snapshots"):
        kv(str(model))
    (model / "refs").mkdir()
    (model / "refs/main").write_text("new")
    for folder in (model, model / "snapshots/new"):
        cache = kv(str(folder)).cache
        assert (cache.model, cache.layers) == ("org/name", 80)


def test_a_pinned_cache_needs_no_file():
    cache = kv(GPT2).cache
    pinned = {PINNED: json.loads(json.dumps(asdict(cache))), "nixlops_kv_model": "./gone"}
    assert Kv.checked(Variables(pinned)).cache == cache


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *((text, [1024, 8192]) for text in ("1024,8192", "[1024, 8192]", "8K 1k", "1,024, 8,192")),
        *((text, [32_768]) for text in ("32k", "32 k", "32,768", "32_768", 32768.0, ["32,768"])),
        ("[1,024, '8k']", [1024, 8192]),
        ("128,256", [128, 256]),
        ("[100,200]", [100, 200]),
        ("10,000", [10_000]),
        ("1M", [1 << 20]),
    ],
)
def test_lengths_as_typed(written, expected):
    assert kv(tokens=written).tokens == expected


def test_targets_pair_with_lengths_as_written():
    traffic = kv(tokens="32k,1k", target_ms="0.2s, 50 ms", page_tokens="16,64").traffic()
    assert [(case["tokens"], case["target_ms"]) for case in traffic] == [
        (1024, 50),
        (32768, 200),
    ] * 2
    assert kv(tokens="1k,2k", target_ms=7.5).target_ms == {1024: 7.5, 2048: 7.5}
    assert kv(target_ms="").traffic()[0]["target_ms"] is None


def test_host_patterns_stay_whole():
    found = kv(prefill=" a,b:&gpu[0:2] ", decode='["c", "d:!e"]')
    assert (found.prefill, found.decode) == (["a,b:&gpu[0:2]"], ["c", "d:!e"])
    assert (kv().prefill, kv(decode="").decode) == ([], [])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": None}, "nixlops_kv_model is not set; give a config.json"),
        *(({"model": path}, "no such file") for path in ("./x", "/x/y", "x.json", "~/x", "a/b/c")),
        ({"model": "models/x"}, "the folder models has no x"),
        ({"model": "models"}, "has no config.json"),
        ({"model": "model.safetensors"}, "names weights"),
        ({"model": "large"}, "larger than 1 MiB"),
        ({"model": "layers=80,kv_head=8"}, "did you mean kv_heads"),
        ({"model": "layers=80,kv_heads=8"}, "lack head_dim"),
        ({"model": "layers=0,kv_heads=8,head_dim=1"}, "layers is '0'"),
        ({"model": f"{SIZES},window_layers=2"}, "lack window"),
        ({"model": f"{SIZES},window=8,window_layers=81"}, "window_layers is '81'"),
        ({"model": quantised(kv_cache_quant_algo="NVFP4")}, "algo.*set nixlops_kv_dtype"),
        ({"dtype": "int4"}, "nixlops_kv_dtype is 'int4'"),
        ({"dtype": "fp8_ds_mla"}, "only for MLA"),
        *(({"tokens": text}, "group thousands") for text in ("1,500", "8,192,16,384")),
        *(({"tokens": text}, "whole numbers") for text in ("1k,0", -1, "1.5", "32.000", True)),
        ({"page_tokens": []}, "nixlops_kv_page_tokens is empty"),
        ({"tp": 3}, "nixlops_kv_tp is 3.*use 1, 2, 4, 8 or a multiple of 8"),
        ({"tp": 16, "decode_tp": 24}, "a multiple of the other"),
        *(({"target_ms": text}, "above zero") for text in (0, "-5", "nan", "5min", "1,000")),
        ({"target_ms": [1, 2]}, "one for each length"),
        ({"tokens": "1k,1k", "target_ms": [1, 2]}, "two different times"),
        ({"tokens": [*range(1, 14)], "in_flight": "1,2,3,4,5"}, "65 cases"),
    ],
)
def test_a_refusal(tmp_path, given, message):
    (tmp_path / "models").mkdir()
    with (tmp_path / "large").open("wb") as file:
        file.truncate(1 << 32)
    with pytest.raises(NixlopsError, match=message):
        kv(**given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"tp": 32}, "nixlops_kv_tp is 32"),
        ({"tokens": "32k", "page_tokens": 1}, "2,621,440 descriptors"),
        ({"tokens": "256k", "decode_tp": 8}, "2,621,440 descriptors"),
        ({"tokens": "256k", "in_flight": "1,8"}, "2,621,440 descriptors"),
    ],
)
def test_only_a_run_has_limits(given, message):
    kv().check_runnable()
    sized = kv(**given)
    with pytest.raises(NixlopsError, match=message):
        sized.check_runnable()


def test_the_command_rounds_up_to_pages_and_times_the_busiest_rank(command):
    flags = ["--tokens", "65,64", "--tp", "2", "--decode-tp", "8", "--expected-gb-s", "25"]
    one, two = command(LLAMA_70B, *flags, "--json")
    assert (one["bytes_per_rank"], two["bytes_per_rank"]) == (80 * 32_768, 160 * 32_768)
    assert one["wire_ms"] == pytest.approx(4 * one["bytes_per_rank"] / 25e6)
    text = command(GPT_OSS, "--tp", "8")
    for part in ("8 KV heads of 64 (GQA)", "36,864 bytes", "2,358 x 16 KiB", "50 GB/s", "38.6 MB"):
        assert part in text


@pytest.mark.parametrize("flag", ["--model", "--tokens", "--tp", "--dtype", "--gb-s"])
def test_the_command_names_the_flag_in_one_line(capsys, flag):
    assert cli.main(["kv", "--model", SIZES, flag, "./x"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"nixlops: {flag} ")


TOKEN = "hf_" + "s3cret" * 5


@contextlib.contextmanager
def hub(asked):
    def answer(request):
        asked.append(request.path)
        if request.path.startswith("/org/open/"):
            return 200, {"X-Repo-Commit": "a" * 40, "ETag": '"b"'}, json.dumps(GPT2).encode()
        status, code = {
            "gated": (403, "GatedRepo"),
            "gguf": (404, "EntryNotFound"),
            "old": (404, "RevisionNotFound"),
        }.get(request.path.split("/")[2], (404, "RepoNotFound"))
        return status, {"X-Error-Code": code, "X-Error-Message": TOKEN}, b""

    with web.serve(answer) as address:
        yield address


def from_hub(address, model, **env):
    """In a process of its own, since the library reads its settings when it is imported."""
    env |= {"HF_ENDPOINT": f"http://{address}", "HF_HOME": str(Path.cwd()), "HF_TOKEN": TOKEN}
    env |= {"PATH": os.defpath}
    command = [Path(sys.executable).with_name("nixlops"), "kv", "--model", model]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=20, check=False)
    assert TOKEN not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_only_the_config_is_fetched_and_then_serves_without_the_hub():
    asked = []
    with hub(asked) as address:
        fetched = from_hub(address, "org/open@v2")
        assert from_hub(address, "org/open@v2", HF_HUB_OFFLINE="1") == fetched
    assert fetched.startswith("org/open: 12 layers")
    assert set(asked) == {"/org/open/resolve/v2/config.json"}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("org/gated", "accept its terms"),
        ("org/absent", "no such model"),
        ("org/gguf", "has no config.json"),
        ("org/old@v0", "no such revision"),
    ],
)
def test_the_hub_refuses(model, cause):
    with hub([]) as address:
        [line] = from_hub(address, model).splitlines()
    assert cause in line


def test_an_unreachable_hub_is_not_tried_again():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        [line] = from_hub(f"127.0.0.1:{deaf.getsockname()[1]}", "org/open").splitlines()
    assert "cannot be reached" in line


def test_the_library_is_lacking(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(NixlopsError, match="pip install huggingface_hub"):
        kv_hub.fetch("org/open", None)
