"""What the controller tells a worker, under every launcher."""

import secrets
from pathlib import Path
from typing import Any

from ...module_utils.contract import layout
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import executable
from ..plan.planner import probe_wheel
from ..store.files import write_text
from ..task.task import Task
from . import assignment, inspection, probe, rivals, terms


def start(
    task: Task,
    token: str,
    gpus: bool,
    address: str | None = None,
    alone: layout.Alone | None = None,
) -> layout.Start:
    request: dict[str, Any] = inspection.request(task) | {
        "gpus": gpus,
        "work_dir": layout.CONTAINER_DIR,
    }
    request["address"] = address or request["address"]
    return layout.Start(
        token=token,
        node=task.node,
        patience=terms.start_patience(task),
        request=request,
        alone=alone,
    )


def container_control(task: Task) -> list[str]:
    """The command that runs beside a worker in its container, but for its last word."""
    folder = layout.container_folder(task.run.info["token"])
    return [task.settings.host.image_python, "-I", f"{folder}/{layout.BUNDLE}"]


def _key_file(task: Task) -> Path:
    """Not in the run folder, which users pass on. One playbook starts all of a run's workers."""
    return task.play.private_dir / f"nixlops-{task.run.info['token']}.key"


def make_key(task: Task) -> None:
    write_text(_key_file(task), secrets.token_hex(16))


def config(task: Task) -> layout.Config:
    access = None
    if assignment.of(task)["needs_etcd"]:
        shared = task.run.etcd
        access = task.settings.etcd.access or (shared["access"] if shared else None)
        if access is None:
            raise NixlopsError("the run has no etcd; the role nixlops_etcd must come first")
    return layout.Config(
        token=task.run.info["token"],
        node=task.node,
        address=terms.address(task) if access else None,
        port_range=task.settings.network.port_range,
        etcd=access,
        patience=terms.patience(task),
        key=_key_file(task).read_text(),
        claim=rivals.claim(task),
        finished=rivals.finished(task),
    )


def stage(task: Task) -> layout.Stage:
    facts = task.run.inspection(task.node)["facts"]
    plan = assignment.of(task)["plan"]
    packages = probe.packages(task, plan)
    return layout.Stage(
        plan=plan,
        executable=executable(facts, plan["engine"]),
        probe_packages=packages,
        probe_module=probe_wheel(facts).replace("-", "_") if packages else None,
        install_dir=task.settings.engine.install_dir,
        env=task.settings.tests.env,
        secrets=task.settings.tests.secrets,
        reads_config_file="config_file" in facts["nixlbench"]["flags"],
        is_held=not task.traits.once,
    )
