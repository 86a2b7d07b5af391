"""Which layers of a model keep only a window of tokens."""

import itertools
import re

from . import values
from .kv_config import Config, beyond

FULL, SLIDING = "full_attention", "sliding_attention"
_SPARSE = ("indexed_attention", "deepseek_sparse_attention")
# Every so-manyth layer is full.
_PERIODS = {"gemma2": 2, "vaultgemma": 2, "gpt_oss": 2, "cohere2": 4, "olmo3": 4, "gemma3": 6}


def _listed(config: Config, layers: int) -> int:
    kinds = config.keys["layer_types"]
    if not isinstance(kinds, list):
        raise beyond("layer_types is not a list")
    known = (FULL, SLIDING, *(_SPARSE if config.size("index_head_dim") else ()))
    for kind in kinds:
        if kind not in known:
            raise beyond(f"layer_types has {kind!r:.40}, which the formula does not cover")
    if len(kinds) != layers:
        raise beyond(f"layer_types has {len(kinds)} entries for {layers} layers")
    return kinds.count(SLIDING)


def _implied(config: Config, layers: int, window: int) -> int:
    keys = config.keys
    pattern = keys.get("sliding_window_pattern") or keys.get("_sliding_window_pattern")
    if isinstance(pattern, str) and re.fullmatch("[LG]+", pattern):
        return list(itertools.islice(itertools.cycle(pattern), layers)).count("L")
    if period := pattern or _PERIODS.get(config.family):
        return layers - layers // values.count("sliding_window_pattern", period, 1)
    if config.is_listed("upper_layers") or (not config.family and "max_window_layers" in keys):
        if "max_window_layers" not in keys:
            raise beyond("use_sliding_window is true, but max_window_layers is left out")
        return max(0, layers - values.count("max_window_layers", keys["max_window_layers"]))
    longest = keys.get("max_position_embeddings")
    if isinstance(longest, int) and window >= longest:  # no prompt outgrows it
        return 0
    if config.is_listed("all_layers") or not config.family:
        return layers
    raise beyond("sliding_window is set, but no layer_types says in which layers")


def windows(config: Config, layers: int) -> tuple[int, int]:
    """How many layers have a window, and its tokens."""
    listed = None if config.keys.get("layer_types") is None else _listed(config, layers)
    if listed is None and config.is_listed("layer_types"):
        raise beyond(f"layer_types is left to a default of the class of {config.family}")
    is_used = config.flag("use_sliding_window")
    if listed == 0 or is_used is False:
        return 0, 0
    if listed:
        return listed, config.required("sliding_window")
    if is_used is None and config.is_listed("use_sliding_window"):
        return 0, 0
    config.check_omission("sliding_window")
    window = config.required("sliding_window") if is_used else config.size("sliding_window")
    windowed = _implied(config, layers, window) if window else 0
    return windowed, window if windowed else 0
