"""Where a worker listens and keeps its files, and how long it may take."""

from ...module_utils.contract.schedule import longest, rail_count, time_limit
from ...module_utils.errors import NixlopsError
from ..analysis.from_run import MAX_WAVES
from ..plan.limits import survey_tests
from ..task.task import Task
from . import assignment

_ETCD_AND_PLAN_SECONDS = 600


def address(task: Task) -> str:
    """Where peers reach this node: loopback if they all share it, so that nothing is exposed."""
    own = task.run.inspection(task.node)
    if not own["address_is_set"] and assignment.of(task)["on_one_machine"]:
        return "127.0.0.1"
    if own["facts"]["address"] is None:
        raise NixlopsError("found no address at which other nodes reach it; set nixlops_address")
    return own["facts"]["address"]


def workspace_path(task: Task, name: str) -> str:
    work_dir = task.run.inspection(task.node)["facts"]["work_dir"]
    return f"{work_dir}/nixlops-{task.run.info['token']}-{name}"


def start_patience(task: Task) -> int:
    return task.settings.launch.start_timeout + _ETCD_AND_PLAN_SECONDS


def patience(task: Task) -> int:
    """Seconds that Ansible may take to get round to all nodes, even with few forks."""
    return 300 + 3 * len(task.run.info["nodes"])


def stage_seconds(task: Task) -> int:
    """Within which the workers are done with what they were last given."""
    return patience(task) + time_limit(assignment.present_plan(task))


def retest_seconds(task: Task) -> int:
    """The most that all waves can take."""
    nodes, cases = task.plan["nodes"], task.plan["cases"]
    count = task.settings.criteria.retests
    count += survey_tests(len(nodes), rail_count(task.plan), len(cases)) if count else 0
    return min(count * max(map(longest, cases)), 10**6) + MAX_WAVES * patience(task)
