"""The steps that give a run its etcd, and take it away. Each acts on one node only."""

from ...module_utils.contract.schedule import time_limit
from ...module_utils.errors import NixlopsError
from ...module_utils.etcd.client import plain_access
from ..model.records import EtcdState
from ..phases import retesting
from ..plan.planner import needs_etcd
from ..store.files import write_json
from ..task.task import Step
from . import setup


def _host(step: Step) -> str | None:
    wanted = step.variables.optional("etcd_host")
    usable = (node["name"] for node in step.plan["nodes"] if not step.run.problems(node["name"]))
    if not wanted:
        return next(usable, None)
    names = list(usable)
    if wanted not in names and [step.node] == names[:1]:
        raise NixlopsError(f"nixlops_etcd_host {wanted} is not a healthy node of this run")
    return wanted


def _provide(step: Step) -> None:
    settings, run = step.settings, step.run
    state = EtcdState(node=step.node, workspace=None, access=settings.etcd)
    if not settings.etcd:
        state["workspace"] = setup.workspace_path(step, "etcd")
    earlier = run.etcd
    if earlier and (earlier["node"], earlier["workspace"]) != (step.node, state["workspace"]):
        raise NixlopsError(f"this run has another etcd on {earlier['node']}; run cleanup.yml first")
    if settings.etcd:
        step.module("etcd_endpoint", run=run.info["token"], **settings.etcd)
    else:
        write_json(run.etcd_file, state)  # first, so that clean-up finds a half-started etcd
        started = step.module(
            "etcd_server",
            address=setup.address(step),
            cache_dir=settings.required("cache_dir"),
            lifetime=2 * setup.patience(step) + time_limit(step.plan) + retesting.seconds(step),
            path=state["workspace"],
            port_range=settings.port_range,
            sha256=settings.optional("etcd_sha256"),
            url=settings.optional("etcd_url"),
        )
        state["access"] = plain_access(started["endpoint"])
    write_json(run.etcd_file, state)


def provide_etcd(step: Step) -> None:
    try:
        if step.node != _host(step):
            return
        if not needs_etcd(step.plan):
            step.say("No etcd: every test has a single process.")
        elif step.check_mode:
            step.say(f"Would use {'your' if step.settings.etcd else 'a private'} etcd.")
        else:
            _provide(step)
    except NixlopsError as error:
        raise NixlopsError(f"{step.node}: {error}") from error


def remove_etcd(step: Step) -> None:
    state = step.run.etcd
    if not state or state["node"] != step.node:
        return
    if state["workspace"]:
        step.module("etcd_server", path=state["workspace"], state="absent")
    elif state["access"]:
        step.module("etcd_endpoint", run=step.run.info["token"], state="clean", **state["access"])
    if not step.check_mode:
        step.run.etcd_file.unlink()
