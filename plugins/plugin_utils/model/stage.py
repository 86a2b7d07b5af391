"""How far a run has come. An error halts it at any stage."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any


class Stage(IntEnum):
    OPEN = 0  # it holds nothing yet, and may be set up again
    HOLDING = 1  # containers, pods or a job may have been started
    HANDING_OVER = 2  # some workers may still lack their tests, or a wave of retests
    TESTING = 3
    FINISHED = 4  # no further retest is wanted

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "Stage":
        if not info.get("launched"):
            return cls.HOLDING if info.get("containers") else cls.OPEN
        if info.get("handing_over"):
            return cls.HANDING_OVER
        return cls.FINISHED if info.get("retested") else cls.TESTING

    @property
    def is_launched(self) -> bool:
        return self >= Stage.HANDING_OVER


# What run.json gets on entering each stage.
FLAGS = {
    Stage.HOLDING: {"containers": True},
    Stage.HANDING_OVER: {"launched": True, "handing_over": True},
    Stage.TESTING: {"launched": True, "handing_over": False},
    Stage.FINISHED: {"retested": True},
}
