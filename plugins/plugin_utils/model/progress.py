"""The event that tells how far the tests are."""

from dataclasses import dataclass

from .text import show_duration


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
