"""What the controller tells a worker, under every launcher."""

import secrets
from pathlib import Path
from typing import Any

from ...module_utils.contract import layout
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import executable
from ..plan.planner import needs_etcd, probe_wheel
from ..store.files import write_text
from ..task.task import Step, private_dir
from . import rivals, setup

_ETCD_AND_PLAN_SECONDS = 600


def start_patience(step: Step) -> int:
    return step.variables.start_timeout + _ETCD_AND_PLAN_SECONDS


def start(
    step: Step,
    token: str,
    gpus: bool,
    address: str | None = None,
    alone: layout.Alone | None = None,
) -> layout.Start:
    request: dict[str, Any] = setup.request(step) | {"gpus": gpus, "work_dir": layout.CONTAINER_DIR}
    request["address"] = address or request["address"]
    return layout.Start(
        token=token, node=step.node, patience=start_patience(step), request=request, alone=alone
    )


def container_control(step: Step) -> list[str]:
    """The command that runs beside a worker in its container, but for its last word."""
    folder = layout.container_folder(step.run.info["token"])
    return [step.variables.required("image_python"), "-I", f"{folder}/{layout.BUNDLE}"]


def _key_file(step: Step) -> Path:
    """Not in the run folder, which users pass on. One playbook starts all of a run's workers."""
    return private_dir() / f"nixlops-{step.run.info['token']}.key"


def make_key(step: Step) -> None:
    write_text(_key_file(step), secrets.token_hex(16))


def config(step: Step) -> layout.Config:
    access = None
    if needs_etcd(step.plan):
        shared = step.run.etcd
        access = step.settings.etcd or (shared["access"] if shared else None)
        if access is None:
            raise NixlopsError("the run has no etcd; the role nixlops_etcd must come first")
    return layout.Config(
        token=step.run.info["token"],
        node=step.node,
        address=setup.address(step) if access else None,
        port_range=step.settings.port_range,
        etcd=access,
        patience=setup.patience(step),
        key=_key_file(step).read_text(),
        claim=rivals.claim(step),
        finished=rivals.finished(step),
    )


def stage(step: Step) -> layout.Stage:
    facts = step.run.inspection(step.node)["facts"]
    packages = step.run.state(step.node).get("probe_packages")
    return layout.Stage(
        plan=step.plan,
        executable=executable(facts, step.plan["engine"]),
        probe_packages=packages,
        probe_module=probe_wheel(facts).replace("-", "_") if packages else None,
        install_dir=step.settings.optional("install_dir"),
        env=step.settings.env,
        secrets=step.settings.secrets,
        reads_config_file="config_file" in facts["nixlbench"]["flags"],
    )
