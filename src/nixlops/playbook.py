"""Run one of the collection's playbooks through ansible-runner."""

import contextlib
import os
import re
import shlex
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.nixlops.bench.plugins.module_utils import errors
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import written
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import caller

from . import keeper, passwords
from .arguments import Arguments
from .following import Following, Outcome
from .watcher import Watcher

StrPath = str | os.PathLike[str]
Source = StrPath | Mapping[str, Any]
Inventory = Source | Sequence[Source] | None

# The playbooks beside the code that is imported here, whatever else is on the collections path.
_COLLECTION = Path(errors.__file__).parents[2]
_THIS_MACHINE = _COLLECTION / "inventories/local"
# Ansible's own list is not to be had without its settings, which the caller's process lacks.
_SKIPPED = re.compile(rb"^\.|^(host|group)_vars$|\.(bak|orig|md|rst|txt|cfg)$|~$")
_FORKS = 32  # as in the checkout's ansible.cfg
_HOST_KEYS = "ANSIBLE_HOST_KEY_CHECKING"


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
class Playbooks:
    inventory: Inventory
    variables: Mapping[str, Any]
    arguments: Arguments
    answers: Mapping[str, str] = field(default_factory=dict, repr=False)  # to Ansible's prompts

    def _inventories(self, private: Path) -> Iterator[str]:
        if self.inventory is None and self.arguments.values("--inventory"):
            return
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

    def _command(self, private: Path, name: str) -> list[str]:
        inventories = [f"--inventory={source}" for source in self._inventories(private)]
        # In a file, so that no secret shows in the process list; and last, so that they win.
        variables = {**self.variables, caller.VARIABLE: private}
        file = _write_yaml(private / "variables.yml", variables)
        playbook = str(_COLLECTION.resolve() / "playbooks" / f"{name}.yml")
        # The runner would turn the check of SSH host keys off, against the user's ansible.cfg.
        program = ["env", *["-u", _HOST_KEYS] * (_HOST_KEYS not in os.environ), "ansible-playbook"]
        options = [*inventories, *self.arguments.options, "--extra-vars", f"@{file}"]
        return keeper.kept(private, *program, *options, *self.arguments.playbooks, playbook)

    def _environment(self) -> dict[str, str]:
        collections = [str(_COLLECTION.parents[2]), *self.arguments.collections]
        return {
            # The runner looks on PATH, where a virtual environment need not be.
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
            "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join(collections),
            # The variable would beat the user's ansible.cfg, but not a --forks.
            **({} if self.arguments.has_forks else {"ANSIBLE_FORKS": str(_FORKS)}),
        }

    @contextlib.contextmanager
    def playing(
        self,
        name: str,
        watcher: Watcher,
        should_cancel: Callable[[], bool] = lambda: False,
        outcome: Outcome | None = None,
    ) -> Iterator[Outcome]:
        """Gives the outcome once the playbook has ended. A check's run folder lasts for the block.

        Pass an `outcome` to learn which run was open even if this raises.
        """
        import ansible_runner  # only here, since it is slow to import

        with keeper.private_folder() as private:
            command = self._command(private, name)
            (private / "env").mkdir()
            # How often it asks whether to cancel. It drops its argument `settings` without a file.
            _write_yaml(private / "env/settings", {"pexpect_timeout": 0.2})
            following = Following(private, watcher, outcome or Outcome())
            runner = ansible_runner.run(
                private_data_dir=str(private),
                project_dir=str(Path.cwd()),
                binary=command[0],
                cmdline=shlex.join(command[1:]),
                envvars=self._environment(),
                passwords={**self.answers, **passwords.UNFORESEEN},
                suppress_env_files=True,
                quiet=True,
                event_handler=following.take,
                cancel_callback=lambda: following.has_raised() or should_cancel(),
            )
            yield following.end(runner.rc, runner.status == "canceled")

    def play(self, name: str, watcher: Watcher) -> Outcome:
        with self.playing(name, watcher) as outcome:
            return outcome
