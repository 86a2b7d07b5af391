"""The phases and one progress bar, under the lines, at a terminal."""

import contextlib
from collections.abc import Callable
from functools import partial

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import show_duration
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from .position import Position
from .story import Story

_WIDTH = 78
_FOR_ECHO = 4  # the terminal shows a Ctrl-C behind the last line, which must not wrap


def _phases(position: Position) -> Text:
    text, style, mark = Text(no_wrap=True, overflow="crop"), "green", "+"
    for phase in position.phases:
        if phase == position.phase or not position.phase:
            text.append(f"> {phase}  " if style == "green" else f"{phase}  ", "bold")
            style, mark = "dim", ""
        else:
            text.append(f"{mark} {phase}  ".lstrip(), style)
    return text


def _bar(position: Position, width: int) -> Table:
    elapsed, left = position.elapsed, position.seconds_left
    time = f"{show_duration(round(elapsed))} so far"
    if left:
        time = f"about {show_duration(round(left))} left"
    words = Text(", ".join(filter(None, (position.detail, time))), no_wrap=True)
    row = Table.grid(padding=(0, 2))
    total, length = elapsed + left if left else None, max(1, min(32, width - len(words) - 2))
    row.add_row(ProgressBar(total, elapsed, length), words)
    return row


class LiveStory(Story):
    def __init__(self, tell: Callable[[str], None], answer: Callable[[str], None]) -> None:
        super().__init__(partial(self._above, tell), partial(self._above, answer))
        self._console = Console(stderr=True)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._console.show_cursor()  # or a kill or a Ctrl-Z would leave the shell without one

    def _draw(self, renderable: Group) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not end the clean-up
            self._live.update(renderable, refresh=True)

    def _above(self, write: Callable[[str], None], text: str) -> None:
        """Past rich, so that nothing is taken for markup, and no line is broken."""
        self._draw(Group())
        write(text)
        self.tick()

    def _note(self, line: str) -> None:
        self._tell(line)

    def _progress(self, line: str, is_wave: bool = False) -> None:
        """The bar shows it."""

    def tick(self) -> None:
        width = min(_WIDTH, self._console.width - _FOR_ECHO)
        self._draw(Group(_phases(self.position), _bar(self.position, width)))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()
