"""`nixlops kv`: the sizes of a model's KV-cache hand-over, without a cluster."""

import argparse
import json
from typing import Any

from ansible_collections.nixlops.bench.plugins.module_utils.contract import kv as contract
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.kv_cache import Cache
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import (
    show_rate,
    show_size,
    table,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv.config import EXAMPLE
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.kv.request import (
    Kv,
    busiest_legs,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    PREFIX,
    VARIABLES,
    Variables,
)

HELP = "size the KV cache of a model, without a cluster"
_GB_S = 50.0
_FLAGS = {
    "model": f"a config.json, its folder, a Hugging Face id, or sizes such as {EXAMPLE}",
    "tokens": "the prompt's length, such as 32768 or 32k, or a list",
    "tp": "the tensor parallelism",
    "decode_tp": "that of the decode side, where it differs",
    "dtype": "the cache's type: bf16, fp16, fp8, fp8_ds_mla or fp32 (default: the model's)",
    "page_tokens": "the tokens of a page, or a list",
}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class _Flags(Variables):
    """So that an error names the flag."""

    def raw(self, name: str) -> tuple[str, Any]:
        return _flag(name.removeprefix(Kv.infix)), super().raw(name)[1]


def declare(parser: argparse.ArgumentParser) -> None:
    for name, meaning in _FLAGS.items():
        default = VARIABLES[PREFIX + Kv.infix + name]
        shown = f" (default: {default})" if default else ""
        parser.add_argument(_flag(name), default=default, help=meaning + shown)
    parser.add_argument(
        "--gb-s",
        "--expected-gb-s",
        help=f"the rate of a rank's link, in GB/s (default: {_GB_S:g}, for 400 Gbit/s)",
    )
    parser.add_argument("--json", action="store_true", help="print an object, or a list of them")


def _figures(cache: Cache, traffic: contract.Traffic, gb_s: float) -> dict[str, Any]:
    descriptor_bytes = contract.legs(traffic)[0].length
    busiest = busiest_legs(traffic) * contract.page_count(traffic) * descriptor_bytes
    of_layer = cache.heads * cache.token_bytes
    return {
        "model": cache.model,
        "dtype": cache.dtype,
        "tokens": traffic["tokens"],
        "page_tokens": traffic["page_tokens"],
        "tp": traffic["prefill_tp"],
        "decode_tp": traffic["decode_tp"],
        "gb_s": gb_s,
        "layers": cache.layers,
        "kv_heads": cache.heads,
        "attention": cache.attention,
        "window_layers": cache.window_layers,
        "window": cache.window,
        "bytes_per_token": (cache.layers - cache.window_layers) * of_layer,
        "window_bytes_per_token": cache.window_layers * of_layer,
        "bytes_per_rank": contract.bytes_per_rank(traffic),
        "descriptors": contract.descriptors(traffic),
        "descriptor_bytes": descriptor_bytes,
        "total_bytes": contract.total_bytes(traffic),
        "busiest_rank_bytes": busiest,
        "pool_bytes": contract.largest_pool_bytes(traffic),
        "wire_ms": busiest / (gb_s * 1e6),
        "notes": cache.notes,
    }


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size:,} B"


def _row(case: dict[str, Any]) -> list[str]:
    time = case["wire_ms"]
    return [
        f"{case['tokens']:,}",
        str(case["page_tokens"]),
        f"{case['bytes_per_rank']:,} ({_megabytes(case['bytes_per_rank'])})",
        f"{case['descriptors']:,} x {show_size(case['descriptor_bytes'])}",
        _megabytes(case["pool_bytes"]),
        _megabytes(case["total_bytes"]),
        f"{time:,.1f} ms" if time >= 1 else f"{time:.2g} ms",
    ]


def _text(kv: Kv, cases: list[dict[str, Any]]) -> str:
    cache, first = kv.cache, cases[0]
    per_token = [f"{first['bytes_per_token']:,} bytes a token"] * bool(first["bytes_per_token"])
    if cache.window_layers:
        per_token.append(
            f"{first['window_bytes_per_token']:,} bytes for each of the last {cache.window:,} "
            f"tokens in {cache.window_layers} layers with a window"
        )
    ranks = f"TP {kv.tp}"
    if first["decode_tp"] != kv.tp:
        ranks += f" to TP {kv.decode_tp}: bytes of a decode rank, and time of the busiest rank"
    notes = list(cache.notes)
    if (copies := first["decode_tp"] // cache.heads) > 1:
        notes.append(f"With more ranks than KV heads, the cache crosses {copies} times.")
    wire = f"At {show_rate(first['gb_s'])} GB/s a rank"
    heading = ["Tokens", "Page", "Bytes a rank", "Descriptors", "Pool a rank", "All ranks", wire]
    return "\n".join(
        [
            f"{cache.model}: {cache.layers} layers, {cache.attention}, {cache.dtype}",
            ", and ".join(per_token),
            ranks,
            "",
            *table([heading, *map(_row, cases)]),
            *[""] * bool(notes),
            *notes,
        ]
    )


def _answer(arguments: argparse.Namespace) -> str:
    gb_s = criteria.rate("--gb-s", arguments.gb_s) or _GB_S
    kv = Kv.checked(_Flags({PREFIX + Kv.infix + name: vars(arguments)[name] for name in _FLAGS}))
    cases = [_figures(kv.cache, traffic, gb_s) for traffic in kv.traffic()]
    if arguments.json:
        return json.dumps(cases if len(cases) > 1 else cases[0], indent=2)
    return _text(kv, cases)


def execute(arguments: argparse.Namespace) -> int:
    print(_answer(arguments))
    return 0
