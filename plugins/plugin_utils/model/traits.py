"""All that the code outside `launchers` may know of a launcher."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    once: bool = False  # one task acts on all nodes, which need not be hosts of the inventory
    unseen: str | None = None  # what preflight cannot see until the workers have started
    why_no_image: str | None = None  # None if a run builds one, or looks one up
    why_no_toolkit: str | None = None  # None if the nodes' hosts can be reached
    in_pods: bool = False  # the pod profile applies, and manifests can be written
    queues: bool = False  # a scheduler keeps runs apart, and shows a node only to a job
