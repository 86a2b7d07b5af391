"""`nixlops_kv_model`: from a config.json, a Hugging Face id or explicit sizes to a `Cache`."""

import re
from collections.abc import Mapping
from typing import Any

from ....module_utils.errors import NixlopsError, about
from ...model.kv_cache import Cache
from ...model.text import printable
from .. import values
from . import attention, config_file, explicit
from .config import EXAMPLE, Config
from .element import Wanted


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
                model, document = config_file.read(text)
                if explicit.has_own_names(document):
                    document = explicit.as_config(document)
                return attention.cache(printable(model), Config.of(document), wanted)
        written = explicit.pairs(name, text)
    document = values.mapping(name, written)
    with about(name):
        if "model_type" not in document:
            document = explicit.as_config(document)
        return attention.cache("the given model", Config.of(document), wanted)
