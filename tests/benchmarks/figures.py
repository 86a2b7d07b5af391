"""Print each figure with its limit, and remember whether one was missed."""

from support.runs import NIXLBENCH


class Figures:
    def __init__(self):
        self.missed = False

    def _tell(self, what, value, limit, holds):
        self.missed |= not holds
        print(f"{what}: {value:.4g} ({limit}){'' if holds else '  MISSED'}", flush=True)

    def at_least(self, what, value, limit):
        self._tell(what, value, f"at least {limit}", value >= limit)

    def at_most(self, what, value, limit):
        self._tell(what, value, f"at most {limit}", value <= limit)

    def has_nixlbench(self, what):
        if not NIXLBENCH:
            print(f"\n*** SKIPPED: {what} needs NIXLBENCH_BIN ***\n", flush=True)
        return bool(NIXLBENCH)
