"""The role `nixlops_image`, on a build host: each step is for one architecture."""

import json
import re
import time
from collections.abc import Callable
from typing import Any

from ...module_utils.containers.build import FAKE_GPU, Recipe
from ...module_utils.containers.reference import Reference
from ...module_utils.contract import layout
from ...module_utils.contract.masking import URL_WITH_SECRET, Secrets
from ...module_utils.errors import NixlopsError
from ..images import lookup, recipe
from ..launchers import registry
from ..plan import unseen
from ..settings.groups import Settings
from ..store.files import read_json, update_json, write_json, write_text
from ..task.task import Task
from ..workers import bundle, messages

_POLL_SECONDS = 10
_QUIET_SECONDS = 60
_TIMED_OUT = 124
_BUILD_STEP = re.compile(r"^#\d+ (\[(?:[^\]]* )?\d+/\d+\] .*)", re.MULTILINE)
_TEST_VARIABLES = {
    "nixlops_options": {"max_block_size": "1MiB", "num_iter": 4, "check_consistency": True},
    "nixlops_test_timeout": 100,
}


class Builder:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._build = task.variables["item"]  # a Build
        self._architecture = self._build["architecture"]
        self._host = task.on(self._build["host"])
        self._folder = task.run.image_dir
        self._state_file = self._folder / f"{self._architecture}.json"
        self._state = read_json(self._state_file, {})
        self._recipe: Recipe = read_json(self._folder / "recipe.json")

    def _say(self, text: str) -> None:
        self._task.say(f"nixlops: {self._architecture} on {self._build['host']}: {text}")

    def _module(self, state: str, **arguments: Any) -> dict[str, Any]:
        return self._task.module(
            "image_build",
            architecture=self._architecture,
            docker_host=self._host.settings.host.docker_host,
            native=self._build["native"],
            path=self._build["path"],
            recipe=self._recipe,
            run=self._task.run.info["token"],
            state=state,
            **arguments,
        )

    def _with_login(self, state: str) -> dict[str, Any]:
        options = self._task.settings.images
        login = options.login_arguments(Reference.parse(self._recipe["image"]))
        return self._module(state, fresh=options.rebuild, insecure=options.insecure, **login)

    def _goes_on(self) -> bool:
        return self._state.get("needed") and not self._task.check_mode and not self._task.run.halted

    def check(self) -> None:
        needed = self._with_login("checked")["needed"]
        write_json(self._state_file, {**self._build, "needed": needed})
        if not needed:
            self._say("the registry has an image of the same inputs")
            return
        facts = read_json(self._task.run.build_host_file(self._build["host"]))
        builds = self._task.variables["_nixlops_image_builds"]["builds"]
        images = self._task.settings.images
        disk = recipe.DISK_BYTES[images.engine] if images.build_disk is None else images.build_disk
        disk *= sum(build["host"] == self._build["host"] for build in builds)
        if problems := recipe.host_problems(facts, disk, self._build["path"]):
            raise NixlopsError("; ".join(problems))
        how = "natively" if self._build["native"] else "under emulation, which is much slower"
        unknown = ", with an unknown amount of free disk" if facts["free_bytes"] is None else ""
        self._say(f"to be built {how}{unknown}")
        self._task.result["changed"] |= self._task.check_mode

    def start(self) -> None:
        if not self._goes_on():
            return
        task, options = self._task, self._task.settings.images
        update_json(self._state_file, {"started": True})  # first, so that clean-up finds it
        pip_args = task.settings.engine.probe_pip_args
        sources = task.variables["_nixlops_run"]["sources"]
        self._module(
            "started",
            fresh=options.rebuild,
            pip_args=json.dumps(pip_args) if pip_args else None,
            seconds=options.build_timeout,
            sources={name: task.play.connection.send_file(path) for name, path in sources.items()},
        )

    def _follow(self) -> None:
        path = self._folder / f"build-{self._architecture}.log"
        hidden = (
            part
            for part in self._task.settings.engine.probe_pip_args
            if URL_WITH_SECRET.search(part)
        )
        secrets = Secrets({part: part.split("=", part.startswith("-"))[-1] for part in hidden})
        shown: set[str] = set()
        progress, told, last_lines = {"offset": 0, "ended": False}, time.monotonic(), [""]
        with path.open("w", encoding="utf-8") as log:
            while not progress["ended"]:
                progress = self._module(
                    "followed", offset=progress["offset"], seconds=_POLL_SECONDS
                )
                text = secrets.mask(str(progress["text"]))
                print(text, end="", file=log, flush=True)
                last_lines = [*last_lines, *filter(None, text.splitlines())][-40:]
                news = [line for line in _BUILD_STEP.findall(text) if line not in shown]
                shown.update(news)
                for line in news or last_lines[-1:] * (time.monotonic() > told + _QUIET_SECONDS):
                    self._say(line[:120])
                    told = time.monotonic()
        if progress["exit_code"] == _TIMED_OUT:
            raise NixlopsError(f"the build outlasted nixlops_build_timeout; see {path}")
        if progress["exit_code"] != 0:
            errors = [line for line in last_lines if re.search("(?i)error", line)] or last_lines
            cause = " | ".join(list(dict.fromkeys(line[:300] for line in errors))[-3:])
            raise NixlopsError(f"the build failed: {cause}; see {path}")

    def _test(self) -> None:
        task, node = self._task, "image"
        if self._recipe["engine"] == FAKE_GPU:
            return  # its last build step has loaded all that it runs
        settings = Settings(_TEST_VARIABLES, registry.TRAITS)
        plans = unseen.candidates(
            settings, self._recipe["engine"], task.run.info["run_id"], {node: 0}, "all"
        )
        alone = layout.Alone(etcd=None, port_range=None, key="", overwrites_files=False)
        start = messages.start(task, task.run.info["token"], False, "127.0.0.1", alone)
        start["node"] = node
        start["request"]["env"] = {"UCX_NET_DEVICES": "lo", "UCX_TLS": "tcp,self"}
        tested = self._module(
            "tested", bundle=bundle.as_text(), plans=json.dumps(plans), start=start
        )
        path = self._folder / f"transfer-{self._architecture}.log"
        if tested["log"]:
            write_text(path, tested["log"])
        update_json(self._state_file, {"tested": tested["passed"], "untested": tested["untested"]})
        if tested["passed"]:
            self._say("two processes in the image have moved and checked data")
        elif tested["untested"]:
            self._say(f"NOT TESTED: this host cannot run a transfer, since {tested['untested']}")
        else:
            cause = " | ".join(line.strip() for line in tested["log"].splitlines()[:4])
            raise NixlopsError(
                f"a transfer in the image failed, so it is not pushed: {cause}; see {path}"
            )

    def finish(self) -> None:
        if self._goes_on():
            self._follow()
            self._test()

    def push(self) -> None:
        if self._goes_on():
            self._say("pushing")
            self._with_login("pushed")

    def combine(self) -> None:
        if not (self._task.check_mode or self._task.run.halted):
            combined, name = self._with_login("combined"), Reference.parse(self._recipe["image"])
            image = lookup.pinned(name, combined["digest"], combined["digests"])
            write_json(self._task.run.image_file, image)
            self._task.say(
                f"Image: {name}@{combined['digest']} for {', '.join(image['architectures'])}"
            )

    def remove(self) -> None:
        if self._state.get("started") and not self._task.check_mode:
            try:
                self._module("absent")
                update_json(self._state_file, {"started": False})
            except NixlopsError as error:
                self._task.warn(f"Cannot clean up on {self._build['host']}: {error}")


def _inspect(task: Task) -> None:
    host = task.variables["item"]["host"]
    found = task.module("docker_info", docker_host=task.on(host).settings.host.docker_host)
    write_json(task.run.build_host_file(host), found["docker"])


def step(name: str) -> Callable[[Task], None]:
    """A failure is only noted, so that all builds are removed before it ends the run."""

    def run(task: Task) -> None:
        try:
            _inspect(task) if name == "inspect" else getattr(Builder(task), name)()
        except NixlopsError as error:
            item = task.variables["item"]
            message = f"{item.get('architecture', 'Docker')} on build host {item['host']}: {error}"
            task.run.update_info(error="; ".join(filter(None, (task.run.halted, message))))

    return run
