"""Share the work on a large run among the controller's cores."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from ...module_utils.errors import NixlopsError

Part = TypeVar("Part")
Outcome = TypeVar("Outcome")
LEAST_TESTS = 4000  # for fewer, forks save less than a second
_MOST_FORKS = 8  # the one process that takes their results would not keep up with more
_work: Callable[[int], Any]


def _forks(tests: int) -> int:
    may_fork = hasattr(os, "sched_getaffinity") and not multiprocessing.current_process().daemon
    if tests < LEAST_TESTS or not may_fork:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_FORKS)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _adopt(work: Callable[[int], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ansible's handler would end its whole task
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _do(number: int) -> Any:
    return _work(number)


@contextlib.contextmanager
def mapped(
    work: Callable[[Part], Outcome], parts: Sequence[Part], tests: int
) -> Iterator[Iterator[Outcome]]:
    """As `map`, but it may be under way at once. Forks inherit the parts; only outcomes travel."""
    if (forks := _forks(tests)) == 1:
        yield map(work, parts)
        return
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(forks, context, _adopt, (lambda number: work(parts[number]),))
    try:
        yield pool.map(_do, range(len(parts)))
    except BrokenExecutor as error:
        raise NixlopsError("a process of the analysis was killed; is memory short?") from error
    finally:
        pool.shutdown(cancel_futures=True)
