"""The `nixlops_kv_*` variables, and the hand-overs that they ask for."""

import itertools
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.kv import Traffic
from ..model.kv_cache import Cache
from . import kv_model, values
from .variables import Group, Variables, variable

# Holds the model's sizes once a run has opened, so that its file is read only once.
PINNED = "_nixlops_kv_cache"


def _counts(name: str, written: Any, maximum: int) -> list[int]:
    return sorted({values.count(name, word, 1, maximum) for word in values.words(name, written)})


@dataclass(frozen=True)
class Kv(Group):
    infix = "kv_"

    cache: Cache
    tokens: list[int] = variable(_counts, 1 << 24)
    page_tokens: list[int] = variable(_counts, 1 << 16)
    in_flight: list[int] = variable(_counts, 256)
    tp: int = variable(values.count, 1, 16)
    decode_tp: int | None = variable(values.if_set(values.count), 1, 16)
    requests: int | None = variable(values.if_set(values.count), 1, 10_000)
    prefill: list[str] = variable(values.words)
    decode: list[str] = variable(values.words)
    target_ms: float | None = variable(values.if_set(lambda _, value: float(value)))

    @classmethod
    def checked(cls, variables: Variables) -> "Kv":
        if pinned := variables.given.get(PINNED):
            return cls.read(variables, cache=Cache(**pinned))
        dtype = values.optional(*variables.raw("kv_dtype"))
        return cls.read(variables, cache=kv_model.load(*variables.raw("kv_model"), dtype))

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
                target_ms=self.target_ms,
            )
            for in_flight, page, tokens in itertools.product(
                self.in_flight, self.page_tokens, self.tokens
            )
        ]
