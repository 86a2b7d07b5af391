"""The line of live progress that the playbook prints and the Python API reads back."""

import re
from dataclasses import dataclass

from .text import show_duration

_LINE = re.compile(
    r"nixlops: round (\d+) of (\d+) done \((\S+)\), about (?:(\d+) h )?(?:(\d+) min )?(\d+) s left"
)


@dataclass(frozen=True)
class Progress:
    """A round has ended. The time left assumes that the others take as long on average."""

    round: int
    rounds: int
    case: str
    seconds_left: int

    def __str__(self) -> str:
        return (
            f"nixlops: round {self.round} of {self.rounds} done ({self.case}), "
            f"about {show_duration(self.seconds_left)} left"
        )

    @classmethod
    def find(cls, text: str) -> list["Progress"]:
        return [
            cls(int(done), int(total), case, int(h or 0) * 3600 + int(m or 0) * 60 + int(s))
            for done, total, case, h, m, s in _LINE.findall(text)
        ]
