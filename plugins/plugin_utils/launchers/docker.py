"""The `docker` launcher: a worker in a container on each host, in the host's network."""

import base64
import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from ...module_utils.containers.reference import Reference
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..images import lookup
from ..phases import checking, retesting
from ..phases import image as images
from ..plan import preflight
from ..settings import values
from ..store.files import write_json, write_text
from ..task.task import Step, Unreachable
from ..workers import bundle, messages, setup
from ..workers.records import Records

_MERGED_OPTIONS = ("environment", "labels")


def _problems(host: dict[str, Any]) -> Iterator[str]:
    yield from preflight.architecture_problems(host["docker"]["architecture"])
    if not host["docker"]["has_command"]:
        yield "the command docker is not on PATH"


def _options(step: Step) -> dict[str, Any]:
    name, written = step.variables.raw("docker_options")
    options = values.mapping(name, written)
    merged = {
        part: values.mapping(f"{name}: {part}", options.get(part)) for part in _MERGED_OPTIONS
    }
    return options | merged


def inspect(step: Step) -> None:
    setup.check_run_wide(step)
    _options(step)
    settings = step.settings
    found = step.module(
        "docker_info",
        address=settings.optional("address"),
        docker_host=settings.optional("docker_host"),
        gpus=settings.gpus != 0,
        smi_timeout=settings.smi_timeout,
    )
    host = {name: found[name] for name in ("docker", "gpus", "stack", "address")}
    host["expected"] = checking.expected(step)
    write_json(step.run.node_dir(step.node) / "docker.json", host)
    for problem in _problems(host):
        step.run.add_problem(step.node, problem)


def _name(step: Step) -> str:
    return f"nixlops-{step.run.info['token']}-{slug(step.node)}"


def _container(step: Step, state: str, **arguments: Any) -> dict[str, Any]:
    found = step.module(
        "worker_container",
        docker_host=step.variables.optional("docker_host"),
        name=_name(step),
        run=step.run.info["token"],
        state=state,
        **arguments,
    )
    if found.get("log"):
        write_text(step.run.node_dir(step.node) / "container.log", found["log"])
    return found


def _control(step: Step, command: str, request: object) -> str:
    """Through the command: a module would take the node half a CPU second for every poll."""
    engine = step.variables.optional("docker_host")
    docker = ["docker", *([f"--host={engine}"] if engine else []), "exec", "--interactive"]
    return step.command([*docker, _name(step), *messages.container_control(step), command], request)


def _read_log(records: Records, container: dict[str, Any], until: str) -> None:
    """Raises if the container has ended before the awaited record."""
    all(map(records.take_from_log, container["log"].splitlines()))
    records.save()
    if container["ended"] and not records.has(until):
        lines = [line for line in container["log"].splitlines() if not line.startswith('{"type"')]
        raise NixlopsError(": ".join([container["ended"], *lines[-1:]]))


@contextlib.contextmanager
def _explained(step: Step, records: Records, until: str) -> Iterator[None]:
    try:
        yield
    except Unreachable:
        raise
    except NixlopsError:
        _read_log(records, _container(step, "read"), until)
        if not records.has(until):
            raise


def start_container(step: Step) -> None:
    host, options = step.run.docker_host(step.node), step.image_options
    image = lookup.for_architecture(images.chosen(step), host["docker"]["architecture"])
    gpus, token = len(host["gpus"]["devices"]), step.run.info["token"]
    step.run.update_state(step.node, {"workspace": _name(step)})  # first, for clean-up
    container = _container(
        step,
        "started",
        bundle=base64.b64encode(bundle.build()).decode(),
        image=image,
        options=_options(step),
        python=options.python,
        start=messages.start(step, token, bool(gpus), host["address"]),
        **options.login_arguments(Reference.parse(image)),
    )
    step.run.update_state(step.node, {"working": True})
    records = Records(step)
    _read_log(records, container, "facts")
    if records.facts:
        records.facts["work_dir"] = step.settings.required("work_dir")  # the host's, for etcd
        setup.record_container(step, records.facts, gpus)
    elif not records.has("end"):
        raise NixlopsError("the worker in its container has not reported")


def start_worker(step: Step) -> None:
    records = Records(step)
    with _explained(step, records, "joined"):
        _control(step, "submit", messages.config(step))
        records.follow(functools.partial(_control, step), "joined")


def hand_over(step: Step) -> None:
    with _explained(step, Records(step), "end"):
        _control(step, "submit", messages.stage(step))


def retest(step: Step) -> None:
    retesting.hand_over(step, functools.partial(_control, step, "submit"))


def fetch(step: Step) -> None:
    if (
        setup.is_working(step)
        and step.run.info.get("launched")
        and not step.run.problems(step.node)
    ):
        records = Records(step)
        with _explained(step, records, "end"):
            records.follow(functools.partial(_control, step), "end")


def remove_worker(step: Step) -> None:
    if not step.run.state(step.node).get("workspace"):
        return
    if step.check_mode:
        step.result["changed"] = True
        return
    if setup.is_working(step):
        records, container = Records(step), _container(step, "read")
        _read_log(records, {**container, "ended": None}, "end")
        records.give_up()
    _container(step, "absent")
    step.run.update_state(step.node, {"workspace": None})
