"""Pass over UCX's debug lines a block at a time. A log can hold millions, of a few hundred kinds.

Lines that differ only in their numbers and addresses are of one kind, and its first speaks for all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from ...module_utils.contract.masking import Secrets
from ...module_utils.logs.parser import is_idle_talk, plain
from .diagnosis import recognise

MAX_LINE = 1 << 16
_HEXADECIMAL = b"0123456789abcdef"
_MAX_KINDS, _MAX_KIND_BYTES = 20_000, 1000


@dataclass
class IdleTalk:
    """Lines in a row, not yet `plain`."""

    text: str

    def __len__(self) -> int:
        return self.text.count("\n") + 1

    def first(self, count: int) -> list[str]:
        return self.text.split("\n", count)[:count]

    def last(self, count: int) -> list[str]:
        return self.text.rsplit("\n", count)[-count:] if count else []


def _pieces(line: str) -> Iterator[str]:
    return filter(None, (plain(line[at : at + MAX_LINE]) for at in range(0, len(line), MAX_LINE)))


def sift(blocks: Iterable[str]) -> Iterator[str | IdleTalk]:
    """Each line that must be read, `plain` and not empty, and the idle talk between them."""
    idle: set[bytes] = set()
    for block in blocks:
        kinds = block.encode().translate(None, _HEXADECIMAL).split(b"\n")
        if idle.issuperset(kinds):
            yield IdleTalk(block)
            continue
        lines = block.split("\n")
        for is_idle, run in groupby(zip(kinds, lines, strict=True), lambda pair: pair[0] in idle):
            if is_idle:
                yield IdleTalk("\n".join(map(itemgetter(1), run)))
                continue
            for kind, line in run:
                yield from _pieces(line)
                has_room = len(idle) < _MAX_KINDS and len(kind) < _MAX_KIND_BYTES
                if has_room and is_idle_talk(own := plain(line), recognise):
                    idle.update([kind] if Secrets({}).leave_alone(own) else [])
