"""Run one of the collection's playbooks through ansible-runner."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ansible_runner
import yaml
from ansible_collections.nixlops.bench.plugins.module_utils import errors
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Progress
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import written
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import events

from . import keeper

StrPath = str | os.PathLike[str]
Source = StrPath | Mapping[str, Any]
Inventory = Source | Sequence[Source] | None

# The playbooks beside the code that is imported here, whatever else is on the collections path.
_COLLECTION = Path(errors.__file__).parents[2]
_THIS_MACHINE = _COLLECTION / "inventories/local"
# Ansible's own list is not to be had without its settings, which the caller's process lacks.
_SKIPPED = re.compile(rb"^\.|^(host|group)_vars$|\.(bak|orig|md|rst|txt|cfg)$|~$")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FORKS = 32  # as in the checkout's ansible.cfg
_PRINT_FORKS_ORIGIN = (
    "from ansible.config.manager import ConfigManager;"
    "print(ConfigManager().get_config_value_and_origin('DEFAULT_FORKS')[1])"
)


class _Dumper(yaml.SafeDumper):
    """Writes text that Ansible takes as it is, even where it looks like a template."""

    def represent_data(self, data: Any) -> yaml.Node:
        self.alias_key = None
        if isinstance(data, Mapping):
            return self.represent_mapping("tag:yaml.org,2002:map", data)
        if not isinstance(data, str | os.PathLike):
            return super().represent_data(data)
        text = str(data)
        is_template = re.search(r"\{[{%#]|^#jinja2", text)
        tag = "!unsafe" if is_template else "tag:yaml.org,2002:str"
        return self.represent_scalar(tag, text, style='"')


def _write_yaml(path: Path, content: Any) -> str:
    try:
        path.write_text(yaml.dump(content, Dumper=_Dumper, sort_keys=False), encoding="utf-8")
    except yaml.YAMLError as error:
        raise errors.NixlopsError(
            "variables may hold only text, numbers, lists and dicts"
        ) from error
    return str(path)


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    cancelled: bool
    failure: str  # the first error's message


@dataclass(frozen=True)
class Playbooks:
    inventory: Inventory
    variables: Mapping[str, Any]
    ansible_args: Sequence[str]
    on_output: Callable[[str], None] | None

    def _inventories(self, private: Path) -> Iterator[str]:
        given = _THIS_MACHINE if self.inventory is None else self.inventory
        sources = [given] if isinstance(given, str | os.PathLike | Mapping) else given
        if not sources:
            raise errors.NixlopsError("the list of inventories is empty")
        for number, source in enumerate(sources):
            if isinstance(source, Mapping):
                yield _write_yaml(private / f"hosts{number}.yml", source)
            elif "," in os.fspath(source) or Path(source).exists():
                written.check_encoding(Path(source), _SKIPPED)
                yield os.fspath(source)
            else:
                raise errors.NixlopsError(f"the inventory {source} does not exist")

    def _arguments(self, private: Path) -> list[str]:
        inventories = [f"--inventory={source}" for source in self._inventories(private)]
        # In a file, so that no secret shows in the process list; and last, so that they win.
        variables = _write_yaml(private / "variables.yml", dict(self.variables))
        return [*inventories, *self.ansible_args, "--extra-vars", f"@{variables}"]

    def play(
        self,
        name: str,
        should_cancel: Callable[[], bool] = lambda: False,
        on_run_folder: Callable[[Path], None] = lambda _: None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Outcome:
        failures: list[str] = []
        output: list[str] = []
        raised: list[Exception] = []
        followers: list[events.Follower] = []

        def tell(callback: Callable[[Any], None] | None, news: Iterable[Any]) -> None:
            try:
                if callback and not raised:
                    for item in news:
                        callback(item)
            except Exception as error:  # raised through the runner, it would orphan the playbook
                raised.append(error)

        def on_tick() -> bool:
            """Whether to cancel."""
            for follower in followers[:1]:
                tell(on_progress, follower.news())
            return bool(raised) or should_cancel()

        def on_event(event: dict[str, Any]) -> bool:
            text = _COLOUR.sub("", event.get("stdout", "")).replace("\r\n", "\n")
            data = event.get("event_data", {})
            result = data.get("res", {})
            if event.get("event") in ("runner_on_failed", "runner_on_unreachable"):
                failures.append(str(result.get("msg", text)))
            elif data.get("task_action") == "nixlops.bench.run_step" and "path" in result:
                on_run_folder(Path(result["path"]))
                followers.append(events.Follower(Path(result["path"])))
            output[:] = [*output, text][-12:]
            tell(self.on_output, filter(None, [text]))
            return False

        playbook = str(_COLLECTION.resolve() / "playbooks" / f"{name}.yml")
        with keeper.private_folder() as private:
            command = keeper.kept(private, "ansible-playbook", *self._arguments(private), playbook)
            runner = ansible_runner.run(
                private_data_dir=str(private),
                project_dir=str(Path.cwd()),
                binary=command[0],
                cmdline=shlex.join(command[1:]),
                envvars={
                    # The runner looks on PATH, where a virtual environment need not be.
                    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
                    "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join(
                        filter(None, [str(_COLLECTION.parents[2]), _user_collections()])
                    ),
                    **_default_forks(),
                },
                settings={"pexpect_timeout": 0.2},
                suppress_env_files=True,
                quiet=True,
                event_handler=on_event,
                cancel_callback=on_tick,
            )
        on_tick()
        if raised:
            raise raised[0]
        failure = failures[0] if failures else "\n".join(output).strip()
        return Outcome(runner.rc == 0, runner.status == "canceled", failure)


def _default_forks() -> dict[str, str]:
    """The variable would beat the user's ansible.cfg, but not a --forks.

    Ansible is asked in a process of its own, since importing it patches the standard library.
    """
    command = [sys.executable, "-P", "-c", _PRINT_FORKS_ORIGIN]
    asked = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return {"ANSIBLE_FORKS": str(_FORKS)} if asked.stdout.strip() == b"default" else {}


def _user_collections() -> str:
    default = "~/.ansible/collections:/usr/share/ansible/collections"
    return os.environ.get("ANSIBLE_COLLECTIONS_PATH", default)
