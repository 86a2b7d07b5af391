"""The type of a cache's elements: the one that is asked for, or the model's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values

DS_MLA = "fp8_ds_mla"
ELEMENT_BYTES = {"bf16": 2, "fp16": 2, "fp8": 1, DS_MLA: 1, "fp32": 4}
_SPELLINGS = {
    **{name: name for name in ELEMENT_BYTES},
    "bfloat16": "bf16",
    **dict.fromkeys(("float16", "f16", "half"), "fp16"),
    **dict.fromkeys(("float32", "f32", "float"), "fp32"),
    **dict.fromkeys(("fp8_e4m3", "fp8_e4m3fn", "fp8_e5m2", "fp8_inc", "e4m3", "e5m2"), "fp8"),
    **dict.fromkeys(("float8", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"), "fp8"),
}


def _spelt(written: Any) -> str | None:
    return _SPELLINGS.get(str(written).strip().lower().removeprefix("torch.").replace("-", "_"))


def _quantisation(config: Mapping[str, Any]) -> tuple[str, bool] | None:
    """The key that quantises the cache, and whether to fp8."""
    for section in ("quantization_config", "compression_config", "quantization"):
        if isinstance(inner := config.get(section), Mapping) and (found := _quantisation(inner)):
            return found
    for key in ("kv_cache_scheme", "kv_cache_quant_algo"):
        how = config.get(key)
        if isinstance(how, Mapping) and how:
            return key, (how.get("num_bits"), how.get("type")) == (8, "float")
        if how and str(how).lower() != "none":
            return key, _spelt(how) == "fp8"
    return None


@dataclass(frozen=True)
class Wanted:
    name: str  # of the variable or flag
    dtype: str | None  # None is the model's

    @classmethod
    def of(cls, name: str, written: Any) -> "Wanted":
        if (values.optional(name, written) or "auto").lower() == "auto":
            return cls(name, None)
        return cls(name, _spelt(written) or values.choice(name, written, ELEMENT_BYTES))

    def settled(self, config: Mapping[str, Any]) -> tuple[str, list[str]]:
        """The type, and a note where it is not simply the one that was written."""
        if self.dtype:
            return self.dtype, []
        if quantised := _quantisation(config):
            key, is_fp8 = quantised
            if not is_fp8:
                raise NixlopsError(
                    f"{key} quantises the cache to another type than fp8; "
                    f"set {self.name} to one of the size that your engine uses"
                )
            return "fp8", [f"The cache is in fp8, as {key} says."]
        key = "dtype" if config.get("dtype") else "torch_dtype"
        if config.get(key) in (None, "auto"):
            return "bf16", [f"No type is named, so bf16 is taken; {self.name} sets another."]
        own = _spelt(config[key])
        if own in ("bf16", "fp16"):
            return own, []
        if own == "fp32":
            return "bf16", [
                f"The model is in float32, which vLLM serves in 16 bits; {self.name} can be fp32."
            ]
        raise NixlopsError(
            f"{key} is {config[key]!r:.40}, which need not be the cache's type; set {self.name}"
        )
