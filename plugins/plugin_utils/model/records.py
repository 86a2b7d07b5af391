"""The records that a run folder stores. docs/results.md describes the format."""

from typing import Any, NotRequired, TypedDict

from ...module_utils.contract.layout import Access
from ...module_utils.facts.node import NodeFacts
from .node import Expected

FORMAT = 1


class Suspects(TypedDict):
    run_id: str
    nodes: list[str]
    links: list[list[str]]
    healthy: list[str]
    are_named: NotRequired[bool]  # by the user; `run_id` is then empty


class Baseline(TypedDict):
    run_id: str
    engine: str | None
    cases: dict[str, dict[str, str]]
    nodes: dict[str, dict[str, str]]
    figures: list[list[Any]]  # case, initiator, target, rail and GB/s


class ElasticRequest(TypedDict):
    plans: dict[str, list[list[int]]]  # by name
    kinds: list[str]
    processes: int
    requires_ep: bool
    script: str
    options: dict[str, Any]
    timeout: int


class Controller(TypedDict):
    """The process of the playbook that opened a run."""

    identity: str  # unlike its id, no other process has it
    pid: int
    measures: bool  # it goes on to the tests


class RunInfo(TypedDict):
    """run.json, which also has the flags of `model/stage.py`."""

    format: int
    run_id: str
    token: str  # labels all that the run creates; unlike the id, no other run has it
    created: str
    inventory: list[str]
    nodes: list[str]  # after --limit
    settings: dict[str, str]
    launcher: str
    login: NotRequired[str]  # the host through which the nodes are reached
    error: NotRequired[str]
    criteria: NotRequired[dict[str, Any]]
    suspects: NotRequired[Suspects]  # the only nodes that this run is to judge
    elastic: NotRequired[ElasticRequest]  # in a run of elastic.yml
    misspelt: NotRequired[list[str]]  # a warning for each variable that is ignored
    resumes: NotRequired[str]  # the folder of the run that this one completes
    controller: NotRequired[Controller]
    given: NotRequired[dict[str, Any]]  # the extra variables that a later run inherits
    withheld: NotRequired[list[str]]  # those that cannot be stored, and must be given again


class Resumption(TypedDict):
    run_id: str
    changed: dict[str, str]  # the nodes whose tests are all repeated, to what has changed
    failed: dict[str, str]  # tests, to the last run in which they failed


class Fabric(TypedDict):
    """What a node's variables say about its links."""

    expected_gb_s: float | None
    expect_rdma: bool | None  # None: wherever both nodes have an active port
    rails: str | list[dict[str, Any]] | None
    switch: NotRequired[str | dict[str, str]]


class Position(TypedDict):
    """Where Slurm or Kubernetes has a node in the network."""

    source: str
    above: list[str]  # the switches over its leaves, from the top
    leaves: list[str]  # several on a fabric with rails, where nothing says which is whose
    straddles: NotRequired[bool]  # the other nodes of its leaves are mostly under one
    domain: NotRequired[str]  # of NVLink


class Inspection(TypedDict):
    facts: NodeFacts
    address_is_set: bool
    names_nixlbench: bool
    probe_version: str
    expected: Expected
    fabric: Fabric
    environment: dict[str, Any]  # what the node's variables give its engine
    position: NotRequired[Position]  # added for the planner, from the launcher's state


class NodeState(TypedDict, total=False):
    problems: list[dict[str, Any]]
    probe_packages: str
    workspace: str | None  # set while the node may hold one; with Docker, the container's name
    job: str  # on Kubernetes: how the name of the node's Job ends
    pod: str  # once it has started
    working: bool  # the worker has started, and its last record has not arrived
    dismissed: bool  # the worker takes no more retests
    stopped: bool  # by clean-up, before it had finished
    offset: int
    next_record: int


class ClusterState(TypedDict):
    server: str | None  # None if it did not answer
    context: str | None
    namespace: str | None
    nodes: dict[str, str | None]  # to the architecture, if nodes may be read
    profile: NotRequired[str | None]  # None if the user has yet to say
    assigns_users: NotRequired[bool]  # the cluster chooses as whom a pod runs
    rdma_resource: str | None
    devices: NotRequired[dict[str, dict[str, str]]]  # what each node's pod claims for its rails
    fake_gpus: NotRequired[list[str]]  # the nodes whose pods claim one
    shared_gpus: NotRequired[list[str]]  # the nodes that offer each GPU several times
    positions: NotRequired[dict[str, Position]]
    checks: list[dict[str, Any]]


class SlurmState(TypedDict):
    version: str
    python: str  # on the login node
    job_id: str | None
    own_job: bool  # not one that the user brought
    shares: NotRequired[dict[str, str]]  # "part" or "none", where a step lacks some or all GPUs
    positions: NotRequired[dict[str, Position]]
    granted: bool
    relay: str | None  # its folder, while the login node may hold one


class Image(TypedDict):
    name: str
    reference: str  # of all architectures; by digest unless the registry could not be read
    architectures: dict[str, str]  # to the reference of each
    unread: str | None  # why the registry could not be read


class Build(TypedDict):
    architecture: str
    host: str
    native: bool
    path: str  # on that host


class EtcdState(TypedDict):
    node: str  # empty on Kubernetes
    workspace: str | None  # of a private etcd
    access: Access | None
