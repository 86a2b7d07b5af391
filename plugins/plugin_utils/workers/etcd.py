"""The user's etcd, or a private one on one of the nodes."""

from ...module_utils.contract.schedule import time_limit
from ...module_utils.errors import NixlopsError, about
from ...module_utils.etcd.client import plain_access
from ..model.records import EtcdState
from ..plan.planner import needs_etcd
from ..store.files import write_json
from ..task.task import Task
from . import bundle, terms

NOT_NEEDED = "No etcd: every test has a single process."


def host(task: Task) -> str | None:
    """The node that is to provide it, or to refuse the user's choice."""
    wanted, nodes = task.settings.etcd.host, task.run.info["nodes"]
    # Planning has taken out those that the plan lacks.
    return next(filter(task.run.is_healthy, [wanted, *nodes] if wanted in nodes else nodes), None)


def _start_or_check(task: Task) -> None:
    settings, run = task.settings, task.run
    state = EtcdState(node=task.node, workspace=None, access=settings.etcd.access)
    if not state["access"]:
        state["workspace"] = terms.workspace_path(task, "etcd")
    earlier = run.etcd
    if earlier and (earlier["node"], earlier["workspace"]) != (task.node, state["workspace"]):
        raise NixlopsError(f"this run has another etcd on {earlier['node']}; run cleanup.yml first")
    if state["access"]:
        task.module("etcd_endpoint", run=run.info["token"], **state["access"])
    else:
        write_json(run.etcd_file, state)  # first, so that clean-up finds a half-started etcd
        started = task.piped(
            "etcd_server",
            bundle.as_text(),
            address=terms.address(task),
            cache_dir=settings.host.cache_dir,
            lifetime=2 * terms.patience(task) + time_limit(task.plan) + terms.retest_seconds(task),
            path=state["workspace"],
            port_range=settings.network.port_range,
            sha256=settings.etcd.sha256,
            url=settings.etcd.url,
        )
        state["access"] = plain_access(started["endpoint"])
    write_json(run.etcd_file, state)


def provide(task: Task) -> None:
    with about(task.node):
        if (wanted := task.settings.etcd.host) not in (None, task.node):
            raise NixlopsError(f"nixlops_etcd_host {wanted} is not a healthy node of this run")
        if not needs_etcd(task.plan):
            task.say(NOT_NEEDED)
        elif task.check_mode:
            task.say(f"Would use {'your' if task.settings.etcd.access else 'a private'} etcd.")
        else:
            _start_or_check(task)


def remove(task: Task) -> None:
    state = task.run.etcd
    if not state or state["node"] != task.node:
        return
    if state["workspace"]:
        task.piped("etcd_server", bundle.as_text(), path=state["workspace"], state="absent")
    elif state["access"]:
        task.module("etcd_endpoint", run=task.run.info["token"], state="clean", **state["access"])
    if not task.check_mode:
        task.run.etcd_file.unlink()
