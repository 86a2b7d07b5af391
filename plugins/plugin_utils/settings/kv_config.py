"""A model's config.json: where its sizes stand, and what puts it beyond the formula."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.errors import NixlopsError
from . import values

EXAMPLE = "layers=80,kv_heads=8,head_dim=128"
NESTS = ("thinker_config", "text_config", "llm_config", "language_config")
_OTHER_SPELLINGS = {
    "num_hidden_layers": "n_layer n_layers num_layers",
    "num_attention_heads": "n_head n_heads num_heads attention_heads",
    "num_key_value_heads": "num_kv_heads n_head_kv n_kv_heads kv_n_heads multi_query_group_num",
    "hidden_size": "n_embd n_embed d_model",
    "head_dim": "kv_channels attention_head_dim",
}
MAXIMUM = {
    **dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 4096),
    **dict.fromkeys(("hidden_size", "head_dim", "v_head_dim", "index_head_dim"), 1 << 20),
    **dict.fromkeys(("kv_lora_rank", "qk_rope_head_dim"), 1 << 20),
    "sliding_window": 1 << 30,
}
SIZES = {key: (key, *_OTHER_SPELLINGS.get(key, "").split()) for key in MAXIMUM}
# What the whole config says of the language model within it.
_INHERITED = ("quantization_config", "compression_config", "is_encoder_decoder")
# Gemma 3's published files leave these to the class.
_NESTED_DEFAULTS = {"gemma3": {"head_dim": 256, "num_key_value_heads": 4, "sliding_window": 4096}}
_BEYOND = {
    "layers that keep a state, not keys and values": (
        r"(mamba|ssm|linear_(attn|conv|key|value|num))_.*|state_size|conv_(kernel|L_cache)"
        r"|hybrid_.*|full_attention_interval|attn_(layer_.*|type_list)|full_attn_idxs"
        r"|layers_block_type|block_types"
    ),
    "chunked attention": r"attention_chunk_size",
    "an encoder, or cross-attention": r"is_encoder_decoder|(add_)?cross_(attention|attn|layer).*",
    "a compressed cache": r"compress_(ratios|rates)|index_compression",
    "layers that share a cache": (
        r"num_kv_shared_layers|kv_source_layers|use_cla|attention_k_eq_v|index_topk_(freq|pattern)"
    ),
    "layers of different sizes": (
        r"per_layer_config|block_configs|swa_.*|global_head_dim|num_global_key_value_heads"
        r"|num_(kv|key_value)_heads_per_layer"
    ),
    "layers that run several times": r"(n_recurrent_)?loops?(_num.*)?|total_ut_steps|[HL]_cycles",
    "windows of another kind": (
        r"(attention_|sliding_|keep_)?window_size|attention_window|local_attention"
        r"|interleaved_sliding_window|sliding_windows|attention_(layers|types)"
    ),
}


@cache
def _families() -> dict[str, frozenset[str]]:
    listed = yaml.safe_load(Path(__file__).with_name("kv_families.yml").read_bytes())
    return {trait: frozenset(names.split()) for trait, names in listed.items()}


def beyond(cause: str) -> NixlopsError:
    return NixlopsError(f"{cause}; give explicit sizes, such as {EXAMPLE}")


@dataclass(frozen=True)
class Config:
    """That of the language model."""

    keys: Mapping[str, Any]
    family: str  # its model_type; empty if it has none
    nest: str  # the key under which it stood
    defaults: Mapping[str, int]  # of its class, for keys that it leaves out

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> "Config":
        keys, nest = dict(document), ""
        for key in NESTS:
            if isinstance(inner := keys.get(key), Mapping):
                own = {name: value for name, value in inner.items() if value is not None}
                outer = {name: keys.get(name) for name in _INHERITED if keys.get(name)}
                for names in (("model_type",), ("dtype", "torch_dtype")):
                    if own.keys().isdisjoint(names):
                        outer |= {name: keys.get(name) for name in names}
                keys, nest = {**inner, **outer}, key
        if isinstance(attention := keys.get("attn_config"), Mapping):  # of MPT and DBRX
            keys = {**attention, **keys}
        family = str(keys.get("model_type") or "").removesuffix("_text")
        known = _NESTED_DEFAULTS.get(family, {}) if nest else {}
        defaults = {key: value for key, value in known.items() if key not in keys}
        config = cls(keys | defaults, family, nest, defaults)
        config._check_within_formula()
        return config

    def _has_effect(self, key: str, value: Any) -> bool:
        if key == "sliding_window_size" and value == self.keys.get("sliding_window"):
            return False  # Gemma 2 says it twice
        if key == "attn_type_list" and isinstance(value, list):
            return any(kind != 1 for kind in value)  # 1 is MiniMax's full attention
        return bool(value) and value != -1

    def _check_within_formula(self) -> None:
        for meaning, pattern in _BEYOND.items():
            for key, value in self.keys.items():
                if self._has_effect(key, value) and re.fullmatch(pattern, str(key)):
                    raise beyond(f"{key} means {meaning}, which the formula does not cover")
        if self.is_listed("beyond"):
            raise beyond(f"model_type is {self.family}, whose cache the formula does not cover")

    def is_listed(self, trait: str) -> bool:
        """Under that heading of kv_families.yml."""
        return self.family in _families()[trait]

    def size(self, key: str) -> int:
        """Under any of its spellings. Zero if it is absent or null."""
        found = {
            name: size
            for name in SIZES[key]
            if self.keys.get(name) is not None
            and (size := values.count(name, self.keys[name], 0, MAXIMUM[key]))
        }
        if len(set(found.values())) > 1:
            raise beyond(f"{' and '.join(found)} disagree")
        return max(found.values(), default=0)

    def required(self, key: str) -> int:
        if not (size := self.size(key)):
            raise beyond(f"{self.nest or 'the config'} gives no {key}")
        return size

    def flag(self, key: str) -> bool | None:
        return None if self.keys.get(key) is None else values.boolean(key, self.keys[key])

    def check_omission(self, key: str) -> None:
        """A key that is left out takes its class's default, which need not be the usual rule."""
        if any(name in self.keys for name in SIZES.get(key, (key,))):
            return
        is_unknown = self.nest and key in ("num_key_value_heads", "head_dim")
        if self.is_listed(key) or (is_unknown and not self.is_listed("usual")):
            raise beyond(
                f"{self.nest or 'the config'} leaves {key} to a default of the model's class"
            )
