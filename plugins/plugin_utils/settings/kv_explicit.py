"""Explicit sizes, put into the terms of a config.json."""

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import NixlopsError
from ..model.text import suggestion
from . import kv_windows, values
from .kv_config import EXAMPLE, MAXIMUM, NESTS, SIZES

_OWN = {
    "layers": "num_hidden_layers",
    "kv_heads": "num_key_value_heads",
    "window": "sliding_window",
}
_OWN_NAMES = (*_OWN, "window_layers")
_KNOWN = (
    *_OWN_NAMES,
    *(key for spellings in SIZES.values() for key in spellings),
    *NESTS,
    *("layer_types", "use_sliding_window", "sliding_window_pattern", "max_window_layers"),
    *("multi_query", "multi_query_attention", "new_decoder_architecture"),
    *("dtype", "torch_dtype", "quantization_config"),
)


def pairs(name: str, text: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for word in re.split(r"[,;\s]+", re.sub(r" ?[=:] ?", "=", " ".join(text.split())).strip(",;")):
        key, _, value = word.partition("=")
        if not value:
            raise NixlopsError(f"{name} has {word[:40]!r}; write explicit sizes as {EXAMPLE}")
        if key in found:
            raise NixlopsError(f"{name} has {key} twice")
        found[key] = value
    return found


def has_own_names(document: Mapping[str, Any]) -> bool:
    return "model_type" not in document and any(name in document for name in _OWN_NAMES)


def _check_complete(sizes: Mapping[str, Any]) -> None:
    is_latent = "kv_lora_rank" in sizes or "qk_rope_head_dim" in sizes
    of_heads = ("kv_lora_rank", "qk_rope_head_dim") if is_latent else ("kv_heads", "head_dim")
    lacking = [
        name
        for name in ("layers", *of_heads, *["window"] * ("window_layers" in sizes))
        if sizes.keys().isdisjoint((name, *SIZES[_OWN.get(name, name)]))
    ]
    if lacking:
        raise NixlopsError(f"the explicit sizes lack {' and '.join(lacking)}")


def as_config(written: Mapping[str, Any]) -> dict[str, Any]:
    sizes = {key.lower().replace("-", "_"): value for key, value in written.items()}
    for key in sizes:
        if key not in _KNOWN:
            raise NixlopsError(
                f"{key[:40]!r} is no size{suggestion(key, _KNOWN)}; write them as {EXAMPLE}, "
                "or give a whole config with its model_type"
            )
    if not sizes or has_own_names(sizes):
        _check_complete(sizes)
    for own, key in _OWN.items():
        if own in sizes:
            if key in sizes:
                raise NixlopsError(f"{own} and {key} are the same size; give one of them")
            sizes[key] = values.count(own, sizes.pop(own), 1, MAXIMUM[key])
    if "window_layers" in sizes:
        key = next(key for key in SIZES["num_hidden_layers"] if key in sizes)
        layers = values.count(key, sizes[key], 1, MAXIMUM["num_hidden_layers"])
        windowed = values.count("window_layers", sizes.pop("window_layers"), 0, layers)
        kinds = [kv_windows.SLIDING] * windowed + [kv_windows.FULL] * (layers - windowed)
        sizes["layer_types"] = kinds
    return sizes
