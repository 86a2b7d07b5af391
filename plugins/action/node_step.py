"""Take one step of a run on a node."""

import gc
from typing import ClassVar

from ..plugin_utils.lab.kind.steps import provide_cluster
from ..plugin_utils.launchers.registry import TRAITS
from ..plugin_utils.phases import (
    benchmark,
    cleanup,
    collect,
    containers,
    preflight,
    pulling,
    retests,
)
from ..plugin_utils.task.action import StepAction
from ..plugin_utils.workers import bundle

bundle.as_text()  # once, before Ansible forks for each node
gc.freeze()  # or else Ansible spends a quarter of a second on garbage as it exits


class ActionModule(StepAction):
    launchers = TRAITS
    steps: ClassVar = {
        "inspect": preflight.inspect,
        "install_probe": benchmark.install_probe,
        "pull_image": pulling.pull,
        "start_container": containers.start,
        "provide_etcd": benchmark.provide_etcd,
        "start_worker": benchmark.start_workers,
        "follow": benchmark.follow,
        "fetch": collect.fetch,
        "remove_worker": cleanup.remove_workers,
        "remove_etcd": cleanup.release,
        "retest": retests.hand_over,
        "provide_kind": provide_cluster,
    }
