"""`nixlops_kv_model`: from a config.json, a Hugging Face id or explicit sizes to a `Cache`."""

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import NixlopsError, about
from ..model.kv_cache import Cache
from ..model.text import printable
from . import kv_attention, kv_explicit, kv_file, values
from .kv_config import EXAMPLE, Config
from .kv_dtype import Wanted


def load(name: str, written: Any, wanted: Wanted) -> Cache:
    written = values.structure(name, written)
    if not isinstance(written, Mapping):
        text = values.optional(name, written)
        if text is None:
            raise NixlopsError(
                f"{name} is not set; give a config.json, its folder, a Hugging Face id such as "
                f"Qwen/Qwen3-32B, or explicit sizes such as {EXAMPLE}"
            )
        if not re.match(r"\w+(\s*=|: )[^/]*$", text):
            with about(f"{name} {printable(text)[:200]}".replace("\n", " ")):
                model, document = kv_file.read(text)
                if kv_explicit.has_own_names(document):
                    document = kv_explicit.as_config(document)
                return kv_attention.cache(printable(model), Config.of(document), wanted)
        written = kv_explicit.pairs(name, text)
    document = values.mapping(name, written)
    with about(name):
        if "model_type" not in document:
            document = kv_explicit.as_config(document)
        return kv_attention.cache("the given model", Config.of(document), wanted)
