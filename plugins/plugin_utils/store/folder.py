"""The folder that holds all that is known about a run."""

import re
import secrets
import shutil
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from ...module_utils.contract.names import GO_ARCHITECTURES, slug
from ...module_utils.contract.schedule import Plan, Retest
from ...module_utils.errors import NixlopsError
from ..model.checks import Check
from ..model.forecast import Forecast
from ..model.records import (
    FORMAT,
    Baseline,
    Build,
    ClusterState,
    EtcdState,
    Image,
    Inspection,
    NodeState,
    Resumption,
    RunInfo,
    SlurmState,
)
from ..model.stage import FLAGS, Stage
from . import sharing
from .files import read_json, update_json, write_json

LATEST = "latest"
STOPPED = "the run was stopped before it had finished"
OUTPUTS = (
    *("results.json", "results.csv", "junit.xml", "report.html", "bad-nodes.txt"),
    *("results.prom", "rails.json"),
)


def checked_id(run_id: str) -> str:
    if not re.fullmatch(r"\w[\w .:+@-]{0,99}", run_id):
        raise NixlopsError(f"nixlops_run_id is {run_id!r}; use letters, digits, '.', '_' and '-'")
    return run_id


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"


def attempt_place(test_id: str, attempt: int) -> str:
    """Within its run folder."""
    return f"logs/{test_id}/attempt{attempt}"


class RunFolder:
    """Ansible works on nodes in parallel, so each node's steps write only that node's files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_file = path / "plan.json"
        self.forecast_file = path / "forecast.json"
        self.results_file = path / "results.json"
        self.digest_file = path / "rails.json"
        self.timings_file = path / "timings.json"
        self.baseline_file = path / "baseline.json"
        self.retests_file = path / "retests.json"
        self.resumption_file = path / "resumed.json"
        self.inheritance_file = path / "inherited.json"
        self.stop_file = path / "stopped"  # by a clean-up, while its own controller was at work
        self.checks_file = path / "checks.json"
        self.cluster_file = path / "cluster.json"
        self.objects_file = path / "objects.json"  # is there while the cluster may hold any
        self.etcd_file = path / "etcd.json"  # is there while an etcd or its keys are to be removed
        self.slurm_file = path / "slurm.json"
        self.image_file = path / "image.json"
        self.image_dir = path / "image"

    @classmethod
    def find(cls, output_dir: Path, run_id: str | None) -> "RunFolder":
        path = (output_dir / checked_id(run_id or LATEST)).resolve()
        if not cls(path).exists():
            raise NixlopsError(f"there is no run at {path}; see nixlops_output_dir, nixlops_run_id")
        return cls(path)

    @classmethod
    def create(
        cls, output_dir: Path, run_id: str | None, is_latest: bool = True, **request: Any
    ) -> "RunFolder":
        """`request` is the rest of RunInfo."""
        run_id = checked_id(run_id or new_run_id())
        link = output_dir / LATEST
        if run_id == LATEST or (link.exists() and not link.is_symlink()):
            raise NixlopsError(f"the name {link} is needed for the link to the latest run")
        run = cls(output_dir / run_id)
        token = run._reopen() if run.exists() else secrets.token_hex(6)
        if not run.exists() and run.path.exists() and any(run.path.iterdir()):
            raise NixlopsError(f"{run.path} holds other files; choose another nixlops_run_id")
        created = datetime.now(UTC).isoformat(timespec="seconds")
        own = {"format": FORMAT, "run_id": run_id, "token": token, "created": created}
        write_json(run.path / "run.json", own | request)
        if is_latest:
            run.make_latest()
        return run

    def make_latest(self) -> None:
        new_link = self.path.with_name(f".{LATEST}.{self.info['token']}")
        new_link.symlink_to(self.path.name)
        new_link.replace(self.path.with_name(LATEST))

    def _reopen(self) -> str:
        """A run that has measured nothing may be set up again; its token keeps its etcd."""
        if self.stage > Stage.OPEN or self.started_builds():
            raise NixlopsError(f"{self.path} already holds a run; choose another nixlops_run_id")
        for name in ("nodes", "manifests", "logs"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for file in (
            *(self.plan_file, self.slurm_file, self.resumption_file, self.inheritance_file),
            *(self.stop_file, self.baseline_file, self.checks_file, self.cluster_file),
            *(self.image_file, self.forecast_file, *(self.path / name for name in OUTPUTS)),
        ):
            file.unlink(missing_ok=True)
        return self.info["token"]

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def info(self) -> RunInfo:
        info = read_json(self.path / "run.json")
        found = info.get("format") if isinstance(info, dict) else None
        if found != FORMAT:
            raise NixlopsError(f"{self.path} has format {found}; this nixlops reads {FORMAT}")
        return cast(RunInfo, info)

    def update_info(self, **changes: Any) -> None:
        update_json(self.path / "run.json", changes)

    @property
    def stage(self) -> Stage:
        return Stage.of(self.info)

    def enter(self, stage: Stage) -> None:
        self.update_info(**FLAGS[stage])

    @property
    def halted(self) -> str | None:
        """Why the run cannot go on."""
        return self.info.get("error") or (STOPPED if self.stop_file.exists() else None)

    @property
    def cluster(self) -> ClusterState | None:
        return cast(ClusterState | None, read_json(self.cluster_file))

    @property
    def slurm(self) -> SlurmState | None:
        return cast(SlurmState | None, read_json(self.slurm_file))

    @property
    def holds_slurm_job(self) -> bool:
        """Or steps in the user's own."""
        return bool((state := self.slurm) and state["relay"])

    @property
    def checks(self) -> list[Check]:
        def as_check(stored: dict[str, Any]) -> Check:
            return Check(**{name: sharing.interned(value) for name, value in stored.items()})

        return cast(list[Check], read_json(self.checks_file, [], as_check))

    @property
    def all_checks(self) -> list[Check]:
        """Those of the cluster too."""
        of_cluster = cluster["checks"] if (cluster := self.cluster) else []
        return [Check(**stored) for stored in of_cluster] + self.checks

    def build_host_file(self, host: str) -> Path:
        return self.image_dir / "hosts" / f"{slug(host)}.json"

    def builds(self) -> list[Any]:
        return [read_json(self.image_dir / f"{name}.json", {}) for name in GO_ARCHITECTURES]

    def started_builds(self) -> list[Build]:
        return [state for state in self.builds() if state.get("started")]

    @property
    def plan(self) -> Plan | None:
        return cast(Plan | None, read_json(self.plan_file))

    @property
    def forecast(self) -> Forecast | None:
        stored = read_json(self.forecast_file)
        return Forecast.from_dict(stored) if stored else None

    @property
    def waves(self) -> list[list[Retest]]:
        return cast(list[list[Retest]], read_json(self.retests_file, []))

    @property
    def wave_plan(self) -> Plan | None:
        """The plan of the latest wave of retests, if there is one."""
        waves, plan = self.waves, self.plan
        return {**plan, "retests": waves[-1]} if waves and plan else None

    @property
    def baseline(self) -> Baseline | None:
        return cast(Baseline | None, read_json(self.baseline_file))

    @property
    def resumption(self) -> Resumption | None:
        return cast(Resumption | None, read_json(self.resumption_file))

    @property
    def image(self) -> Image | None:
        return cast(Image | None, read_json(self.image_file))

    @property
    def etcd(self) -> EtcdState | None:
        return cast(EtcdState | None, read_json(self.etcd_file))

    def node_dir(self, node: str) -> Path:
        return self.path / "nodes" / slug(node)

    def inspection(self, node: str) -> Inspection:
        return cast(Inspection, read_json(self.node_dir(node) / "inspection.json"))

    def inspections(self, nodes: Iterable[str]) -> dict[str, Inspection]:
        """Of those that have one. They share their equal parts, so none may be changed."""
        found, previous = {}, None
        for node in nodes:
            if inspection := self.inspection(node):
                cast(Any, inspection["facts"]).pop("nameplates", None)  # only a ticket reads them
                found[node] = previous = sharing.like(inspection, previous)
        return found

    def docker_host(self, node: str) -> Any:
        return read_json(self.node_dir(node) / "docker.json")

    def is_healthy(self, node: str) -> bool:
        return not self.problems(node)

    def healthy_nodes(self) -> list[str]:
        return list(filter(self.is_healthy, self.info["nodes"]))

    def is_working(self, node: str) -> bool:
        return self.state(node).get("working", False)

    def has_workspace(self, node: str) -> bool:
        return bool(self.state(node).get("workspace"))

    def state(self, node: str) -> NodeState:
        return cast(NodeState, read_json(self.node_dir(node) / "state.json", {}))

    def update_state(self, node: str, changes: NodeState) -> None:
        update_json(self.node_dir(node) / "state.json", changes)

    def problems(self, node: str) -> list[str]:
        """Why the node is left out. Whether it is to be drained, verdict/drain.py decides."""
        return [problem["message"] for problem in self.state(node).get("problems", [])]

    def add_problem(self, node: str, message: str) -> None:
        """After a stop, what goes wrong on a node is only its consequence."""
        if message not in (known := self.problems(node)) and not self.stop_file.exists():
            self.update_state(node, {"problems": [{"message": m} for m in (*known, message)]})

    def logs_dir(self, test_id: str) -> Path:
        return self.path / "logs" / test_id

    def attempt_dir(self, test_id: str, attempt: int) -> Path:
        return self.path / attempt_place(test_id, attempt)

    def leftovers(self) -> list[str]:
        """The nodes on which clean-up still has work."""
        etcd, nodes = self.etcd, self.info["nodes"]
        return [n for n in nodes if self.has_workspace(n) or (etcd and etcd["node"] == n)]

    def elsewhere(self) -> list[str]:
        """Where clean-up still has work, beside the nodes."""
        places = [build["host"] for build in self.started_builds()]
        places += ["the cluster"] * self.objects_file.exists()
        return places + ["the Slurm cluster"] * self.holds_slurm_job

    def holders(self) -> list[str]:
        """Where it may still be going on. A node with a problem may be dead for good."""
        return [node for node in self.leftovers() if not self.problems(node)] + self.elsewhere()
