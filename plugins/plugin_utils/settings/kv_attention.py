"""From a model's config to what it keeps of a token."""

import re
from typing import NamedTuple

from ...module_utils.errors import NixlopsError
from ..model.kv_cache import Cache
from .kv_config import SIZES, Config, beyond
from .kv_dtype import DS_MLA, ELEMENT_BYTES, Wanted
from .kv_windows import windows

# Sparse MLA's indexer keeps a key of 128 elements in fp8, and a scale in fp32.
_INDEX_DIM, _INDEX_BYTES = 128, 132
# The latent in fp8, four scales in fp32, and the rotary part in bf16.
_DS_MLA_SIZES, _DS_MLA_BYTES = (512, 64), 656
_OF_KV_HEADS = re.compile(r"(kv|key_value).*heads?|heads?_kv|(query|kv|key_value)_groups?")


class _Heads(NamedTuple):
    number: int
    token_bytes: int
    text: str


def _latent(config: Config, dtype: str) -> _Heads:
    sizes = config.required("kv_lora_rank"), config.required("qk_rope_head_dim")
    size = _DS_MLA_BYTES if dtype == DS_MLA else sum(sizes) * ELEMENT_BYTES[dtype]
    text = "MLA of {} + {}".format(*sizes)
    config.check_omission("index_head_dim")
    if not (index := config.size("index_head_dim")):
        return _Heads(1, size, text)
    if index != _INDEX_DIM:
        raise beyond(f"index_head_dim is {index}, and only the indexer of {_INDEX_DIM} is known")
    config.check_omission("indexer_types")
    if "shared" in str(config.keys.get("indexer_types")):
        raise beyond("indexer_types has layers that share an indexer")
    return _Heads(1, size + _INDEX_BYTES, f"sparse {text}")


def _kv_heads(config: Config) -> int:
    # Falcon's files give a number of KV heads that multi_query overrides.
    if not config.flag("new_decoder_architecture"):
        config.check_omission("multi_query")
        if config.flag("multi_query") or config.keys.get("attn_type") == "multiquery_attention":
            return 1
    if config.flag("multi_query_attention") is False:
        return config.required("num_attention_heads")
    is_given = any(config.keys.get(key) is not None for key in SIZES["num_key_value_heads"])
    if is_given or config.flag("multi_query_attention"):
        return config.required("num_key_value_heads")
    config.check_omission("num_key_value_heads")
    for key, value in config.keys.items():
        if value and _OF_KV_HEADS.search(str(key)):
            raise beyond(f"{key} may set the KV heads, in a way that is not known")
    return config.required("num_attention_heads")


def _head_dim(config: Config) -> int:
    if size := config.size("head_dim"):
        return size
    config.check_omission("head_dim")
    for key in ("head_size", "d_head", "dim_head", "d_kv", "qk_head_dim", "qk_nope_head_dim"):
        if config.keys.get(key):
            raise beyond(f"{key} may set the head size, in a way that is not known")
    hidden, heads = config.required("hidden_size"), config.required("num_attention_heads")
    if hidden % heads:
        raise beyond(f"there is no head_dim, and {heads} heads do not divide hidden_size {hidden}")
    return hidden // heads


def _plain(config: Config, dtype: str) -> _Heads:
    config.check_omission("kv_lora_rank")
    for key in ("index_head_dim", "indexer_head_dim"):
        if config.keys.get(key):
            raise beyond(f"{key} without kv_lora_rank means an indexer whose cache is not known")
    heads, keys = _kv_heads(config), _head_dim(config)
    values, queries = config.size("v_head_dim") or keys, config.size("num_attention_heads")
    text = f"{heads} KV head{'s' * (heads > 1)} of {keys}" + f" + {values}" * (values != keys)
    if queries:
        text += f" ({'MHA' if heads == queries else 'MQA' if heads == 1 else 'GQA'})"
    return _Heads(heads, (keys + values) * ELEMENT_BYTES[dtype], text)


def cache(model: str, config: Config, wanted: Wanted) -> Cache:
    layers = config.required("num_hidden_layers")
    window_layers, window = windows(config, layers)
    dtype, notes = wanted.settled(config.keys)
    latent = config.size("kv_lora_rank"), config.size("qk_rope_head_dim")
    if dtype == DS_MLA and latent != _DS_MLA_SIZES:
        raise NixlopsError(f"{wanted.name} is {DS_MLA}, which is only for MLA of 512 + 64")
    heads = _latent(config, dtype) if latent[0] else _plain(config, dtype)
    if dtype == "fp8" and config.size("index_head_dim"):
        notes.append(f"Where the engine stores it as {DS_MLA}, set {wanted.name} to that.")
    if config.defaults:
        taken = ", ".join(f"{key} {value}" for key, value in config.defaults.items())
        notes.append(f"From the class of {config.family}: {taken}.")
    return Cache(
        model=model,
        dtype=dtype,
        layers=layers,
        heads=heads.number,
        token_bytes=heads.token_bytes,
        window_layers=window_layers,
        window=window,
        attention=heads.text,
        notes=notes,
    )
