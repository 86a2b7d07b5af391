"""Dial again where sshd has hung up before the login.

With its default `MaxStartups`, sshd does so at random while ten others are logging in, as happens
on a bastion. Ansible's own `retries` are no cure: they also repeat a command that has run.
"""

import functools
import random
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure

from ...module_utils.retry import retried

# ssh says these only before it has a session, so no command has reached the node.
_HUNG_UP = re.compile(r"_exchange_identification: |^(.*: )?Connection closed by \S+ port \d+", re.M)
# A proxy that has failed for a cause of its own hangs up too.
_OTHER_CAUSE = re.compile(
    r"open failed|Permission denied|authentication failures|Host key verification failed"
    r"|Connection refused|No route to host|is unreachable|Could not resolve|timed out"
)
_SECONDS = 60
_PAUSES = (0.25, 0.5, 1, 2, *[4] * 10)
_PAUSES_IN_AN_OUTAGE = 4
# Of a shared connection, ssh discards what the proxy says.
_UNSHARED = "-o ControlPath=none "


class _HungUp(AnsibleConnectionFailure):
    pass


def _has_hung_up(error: AnsibleConnectionFailure) -> bool:
    said = re.sub(r"(?m)^debug\d: .*", "", str(error))
    return bool(_HUNG_UP.search(said)) and not _OTHER_CAUSE.search(said)


def _attempt(connection: Any, send: Callable[[], Any]) -> Any:
    try:
        return send()
    except AnsibleConnectionFailure as error:
        if isinstance(error.__cause__, BrokenPipeError):
            # No command has got its input. Ansible drops what ssh said then, so ask with none.
            ask = type(connection).exec_command
            _attempt(connection, lambda: ask(connection, "true", sudoable=False))
        elif not _has_hung_up(error):
            raise
        raise _HungUp(str(error)) from None


def _outage_sign() -> Path:
    """Is there from when a task gives up until any gets through.

    A dead bastion behind a quiet proxy would otherwise cost each batch of forks the whole time.
    """
    return Path(constants.DEFAULT_LOCAL_TMP, "nixlops-ssh-outage")  # type: ignore[attr-defined]


def _pauses() -> Iterator[float]:
    """At random, or those that were dropped together would come back together."""
    deadline = time.monotonic() + _SECONDS
    for number, pause in enumerate(_PAUSES):
        is_outage = number >= _PAUSES_IN_AN_OUTAGE and _outage_sign().exists()
        if is_outage or time.monotonic() > deadline:
            return
        yield pause * random.uniform(0.5, 1.5)


def _redialed(connection: Any, send: Callable[[], Any]) -> Any:
    own = connection.get_option("ssh_args") or ""
    connection.set_option("ssh_args", _UNSHARED + own)
    try:
        time.sleep(random.uniform(0, _PAUSES[0]))
        return retried(lambda: _attempt(connection, send), _HungUp, _pauses())
    except _HungUp as error:
        _outage_sign().touch()
        raise AnsibleConnectionFailure(f"{error} (again and again, before the login)") from None
    finally:
        connection.set_option("ssh_args", own)


def _redialing(connection: Any, method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        send = functools.partial(method, *arguments, **named)
        try:
            result = _attempt(connection, send)
        except _HungUp:
            retries, origin = connection.get_option_and_origin("reconnection_retries")
            if retries == 0 and origin != "default":  # the user wants none
                raise
            result = _redialed(connection, send)
        _outage_sign().unlink(missing_ok=True)
        return result

    return call


def install(connection: Any) -> None:
    """For each single call of ssh: a module takes several, and an earlier one may have run it."""
    for name in ("exec_command", "put_file"):
        if name not in vars(connection):
            setattr(connection, name, _redialing(connection, getattr(connection, name)))
