"""`nixlops_kv_model`: from a config.json, a Hugging Face id or explicit sizes to a `Cache`."""

from typing import Any

from ..model.kv_cache import Cache
from . import values

ELEMENT_BYTES = {"bf16": 2, "fp16": 2, "fp8": 1}


def load(name: str, written: Any, dtype: str | None) -> Cache:
    sizes, dtype = values.mapping(name, written), dtype or "bf16"
    token_bytes = 2 * sizes["head_dim"] * ELEMENT_BYTES[dtype]
    return Cache("the given model", dtype, sizes["layers"], sizes["kv_heads"], token_bytes)
