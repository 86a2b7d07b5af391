"""The `nixlops_kv_*` variables, and the hand-overs that they ask for."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any

from ....module_utils.contract.kv import SIDES, Traffic, legs, page_count
from ....module_utils.errors import NixlopsError
from ...model.kv_cache import Cache
from .. import values
from ..variables import PREFIX, Group, Variables, variable
from . import element, lists, loading

# Holds the model's sizes once a run has opened, so that its file is read only once.
PINNED = "_nixlops_kv_cache"
MAX_CASES, MAX_RANKS, MAX_DESCRIPTORS = 64, 16, 2_000_000
_MAX_REQUESTS = 1000  # their times must fit into one line of a log
_MAX_TOKENS, _MAX_TP = 1 << 24, 1024


def _ascending(name: str, written: Any, maximum: int) -> list[int]:
    return sorted(set(lists.counts(name, written, maximum)))


def _targets(variables: Variables) -> dict[int, float]:
    name, written = variables.raw("kv_target_ms")
    times = lists.milliseconds(name, written)
    of_lengths, lengths_written = variables.raw("kv_tokens")
    lengths = lists.counts(of_lengths, lengths_written, _MAX_TOKENS)
    if len(times) <= 1:
        return dict(itertools.product(lengths, times))
    if len(times) != len(lengths):
        raise NixlopsError(
            f"{name} has {len(times)} times, and {of_lengths} has {len(lengths)}; "
            "give one time, or one for each length"
        )
    pairs = set(zip(lengths, times, strict=True))
    if len(pairs) > len(set(lengths)):
        raise NixlopsError(f"{name} has two different times for one length of {of_lengths}")
    return dict(sorted(pairs))


def busiest_legs(traffic: Traffic) -> int:
    """The most legs that meet in one rank of either side."""
    return max(Counter((side, leg.rank(side)) for leg in legs(traffic) for side in SIDES).values())


@dataclass(frozen=True)
class Kv(Group):
    infix = "kv_"

    cache: Cache
    target_ms: dict[int, float]  # by the prompt's length
    tokens: list[int] = variable(_ascending, _MAX_TOKENS)
    page_tokens: list[int] = variable(_ascending, 1 << 16)
    in_flight: list[int] = variable(_ascending, 256)
    tp: int = variable(values.count, 1, _MAX_TP)
    decode_tp: int | None = variable(values.if_set(values.count), 1, _MAX_TP)
    requests: int | None = variable(values.if_set(values.count), 1, _MAX_REQUESTS)
    prefill: list[str] = variable(values.patterns)
    decode: list[str] = variable(values.patterns)

    @classmethod
    def checked(cls, variables: Variables) -> "Kv":
        targets = _targets(variables)
        if pinned := variables.given.get(PINNED):
            cache = Cache(**pinned)
        else:
            wanted = element.Wanted.of(*variables.raw("kv_dtype"))
            cache = loading.load(*variables.raw("kv_model"), wanted)
        kv = cls.read(variables, cache=cache, target_ms=targets)
        kv._check_ranks(variables.raw("kv_tp")[0], variables.raw("kv_decode_tp")[0])
        kv._check_cases(variables)
        return kv

    def _check_ranks(self, of_both: str, of_decode: str) -> None:
        heads, decode_tp = self.cache.heads, self.decode_tp or self.tp
        for name, ranks in ((of_both, self.tp), (of_decode, decode_tp)):
            if heads % ranks and ranks % heads:
                divisors = ", ".join(str(n) for n in range(1, heads + 1) if not heads % n)
                raise NixlopsError(
                    f"{name} is {ranks}, which cannot share {heads} KV heads evenly; "
                    f"use {divisors} or a multiple of {heads}"
                )
        if max(self.tp, decode_tp) % min(self.tp, decode_tp):
            raise NixlopsError(
                f"{of_both} is {self.tp} and {of_decode} is {decode_tp}; "
                "one must be a multiple of the other"
            )

    def _check_cases(self, variables: Variables) -> None:
        lists = {
            "tokens": self.tokens,
            "page_tokens": self.page_tokens,
            "in_flight": self.in_flight,
        }
        cases = len(self.tokens) * len(self.page_tokens) * len(self.in_flight)
        if cases > MAX_CASES:
            factors = " and ".join(
                f"{len(listed)} values of {variables.raw(self.infix + name)[0]}"
                for name, listed in lists.items()
                if len(listed) > 1
            )
            raise NixlopsError(f"{factors} make {cases} cases; the limit is {MAX_CASES}")

    def check_runnable(self) -> None:
        """The limits of a run. Sizes alone have none of them."""
        own = PREFIX + self.infix
        for name, ranks in (("tp", self.tp), ("decode_tp", self.decode_tp)):
            if ranks and ranks > MAX_RANKS:
                raise NixlopsError(
                    f"{own}{name} is {ranks}, but a side is one node, "
                    f"with at most {MAX_RANKS} ranks"
                )
        for traffic in self.traffic():
            posted = page_count(traffic) * busiest_legs(traffic) * traffic["in_flight"]
            if posted > MAX_DESCRIPTORS:
                raise NixlopsError(
                    f"{traffic['tokens']:,} tokens in pages of {traffic['page_tokens']} put "
                    f"{posted:,} descriptors in flight on a rank, and the limit is "
                    f"{MAX_DESCRIPTORS:,}; raise {own}page_tokens, or lower {own}tokens or "
                    f"{own}in_flight"
                )

    def traffic(self) -> list[Traffic]:
        """Each becomes a case."""
        cache = self.cache
        return [
            Traffic(
                model=cache.model,
                dtype=cache.dtype,
                tokens=tokens,
                page_tokens=page,
                heads=cache.heads,
                head_bytes=cache.token_bytes * page,
                pages=cache.pages(tokens, page),
                prefill_tp=self.tp,
                decode_tp=self.decode_tp or self.tp,
                in_flight=in_flight,
                requests=self.requests,
                target_ms=self.target_ms.get(tokens),
            )
            for in_flight, page, tokens in itertools.product(
                self.in_flight, self.page_tokens, self.tokens
            )
        ]
