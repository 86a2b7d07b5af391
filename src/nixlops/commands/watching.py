"""The terminal and the signals, while a playbook runs."""

import argparse
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

from ..display.story import Story, Warnings
from ..playbook import Playbooks
from . import output


def is_verbose(arguments: argparse.Namespace, playbooks: Playbooks) -> bool:
    return bool(arguments.verbose or playbooks.arguments.verbosity)


def listing(playbooks: Playbooks, name: str) -> int:
    """For --list-tasks and its like: Ansible's answer, with its exit status."""
    return playbooks.play(name, Warnings(output.to_stdout, shows_all=True)).exit_status


@contextlib.contextmanager
def _cancelled_by_signals() -> Iterator[Callable[[], bool]]:
    cancel = threading.Event()
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    signals = (signal.SIGINT, signal.SIGTERM, *([] if is_nohup else [signal.SIGHUP]))
    before = {signum: signal.signal(signum, lambda *_: cancel.set()) for signum in signals}
    try:
        yield cancel.is_set
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)


@contextlib.contextmanager
def watched(
    arguments: argparse.Namespace, playbooks: Playbooks
) -> Iterator[tuple[Story, Callable[[], bool]]]:
    """Gives the watcher, and whether to cancel."""
    verbose = is_verbose(arguments, playbooks)
    answer = output.to_stderr if arguments.json else output.to_stdout
    story = Story(output.to_stderr, answer, verbose)
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not verbose:
        from ..display.live import LiveStory  # rich takes a while to import

        story = LiveStory(output.to_stderr, answer)
    with _cancelled_by_signals() as should_cancel, contextlib.closing(story):
        yield story, should_cancel
