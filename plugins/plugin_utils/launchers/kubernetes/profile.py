"""Settle what `nixlops_pod_profile: auto` stands for in a run."""

import re
from collections.abc import Iterator, Sequence

from ....module_utils.errors import NixlopsError
from ...images import choice
from ...kube import fabric
from ...kube.manifests import Object
from ...model.checks import Check
from ...plan import unseen
from ...plan.inheritance import Inheritance
from ...settings.groups import Settings
from ...settings.profiles import AUTO, FOUND, TCP
from ...store.files import write_json
from ...task.task import Task

_RDMA_TRANSPORT = re.compile(r"\^|\b(all|ib|rc|dc|ud|srd)(_\w+)?\b")


def _needs_no_fabric(settings: Settings) -> bool:
    return settings.links.expect_rdma is False or not (settings.tests_links or settings.is_elastic)


def _accepts_tcp(settings: Settings) -> bool:
    """By the user's own word, whatever hardware the nodes have."""
    is_ruled_out = not _RDMA_TRANSPORT.search(settings.tests.env.get("UCX_TLS", "all"))
    is_waived = settings.preflight.levels.get("fabric", "fail") != "fail"
    return is_ruled_out or is_waived or _needs_no_fabric(settings)


def _is_open(settings: Settings) -> bool:
    """A run that completes another keeps an RDMA profile, even if no node offers it any more."""
    return settings.launch.pod_profile == AUTO and settings.profile_name == TCP


def guesses_tcp(settings: Settings) -> bool:
    """Then each pod makes sure that its node has no fabric that the cluster does not show."""
    return _is_open(settings) and not _accepts_tcp(settings)


def _adopt(task: Task, name: str) -> None:
    """For this task, and for all that follow."""
    earlier = task.inheritance or Inheritance(given={}, fallback={}, by_node={})
    task.inherit({**earlier, "given": earlier["given"] | {FOUND: name}})
    write_json(task.run.inheritance_file, task.inheritance)
    task.run.update_info(settings=task.settings.run_wide)


def _engine(task: Task) -> Iterator[Check]:
    try:
        if not task.settings.is_elastic:
            unseen.valid_cases(task.settings, choice.engine(task), {0, 1})
    except NixlopsError as error:
        cause, _, fix = str(error).partition("; ")
        name = task.settings.profile_name
        yield Check("engine", "fail", f"the nodes call for the profile {name}, but {cause}", fix)


def settle(task: Task, nodes: Sequence[Object]) -> tuple[str | None, list[Check]]:
    """The profile, or None if the user must say. `nodes` is empty if they cannot be read."""
    settings = task.settings
    if not _is_open(settings) or _needs_no_fabric(settings):
        return settings.profile_name, []
    found = fabric.choose(nodes, settings.pods, _accepts_tcp(settings))
    if isinstance(found, Check):
        is_binding = settings.preflight.levels.get(found.id, "fail") == "fail"
        return None if is_binding else TCP, [found]
    if found != TCP:
        _adopt(task, found)
        return found, [Check("fabric", "pass", f"the pods' profile is {found}"), *_engine(task)]
    if nodes:
        return TCP, [Check("fabric", "pass", "no node offers RDMA, so the pods' profile is tcp")]
    message = "not checked: the pods' profile is tcp, and they fail on a node with RDMA hardware"
    unread = Check("fabric", "warn", message, "set nixlops_pod_profile")
    return TCP, [] if _accepts_tcp(settings) else [unread]
