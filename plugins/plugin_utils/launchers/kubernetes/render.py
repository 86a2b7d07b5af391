"""Write a file for each architecture that `kubectl apply` runs with no controller."""

import json
import re
import secrets
from collections.abc import Iterator

import yaml

from ....module_utils.contract import layout
from ....module_utils.contract.names import GO_ARCHITECTURES
from ....module_utils.contract.schedule import time_limit
from ....module_utils.errors import NixlopsError
from ....module_utils.overlay import merge
from ...images import choice, lookup
from ...kube.manifests import Manifests, Object, on_node
from ...model.text import listed
from ...plan import unseen
from ...settings.profiles import TCP
from ...store.files import write_text
from ...task import selection
from ...task.task import Task
from ...workers import bundle
from .session import Session

_UNNAMED_NODES = ("worker-1", "worker-2")
_CONFIG_MAP_BYTES = 1 << 20
_ANNOTATION_BYTES = 256 << 10  # a plain `kubectl apply` copies each object into one


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # kubectl takes more for a number or a boolean than PyYAML does: 1e3, y, n.
        unsure = re.fullmatch(r"[-+.\d][\w.]*|[yYnN]", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if unsure else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _labels(selector: str | None) -> dict[str, str]:
    terms = [
        re.fullmatch(r"\s*([^\s!=]+)\s*==?\s*(\S*)\s*", t) for t in (selector or "").split(",") if t
    ]
    if not all(terms):
        raise NixlopsError("without nodes to choose from, nixlops_node_selector must be name=value")
    return {term[1]: term[2] for term in terms if term}


def _placements(session: Session, manifests: Manifests, architecture: str) -> dict[str, Object]:
    """The run's nodes of this architecture or, if none is known, any two."""
    known = session.state["nodes"]
    named = [name for name in session.run.healthy_nodes() if known[name] in (architecture, None)]
    if not named:
        anywhere = manifests.on_any_node(architecture, _labels(session.options.selector))
        return dict.fromkeys(_UNNAMED_NODES, anywhere)
    only = {"nodeSelector": {"kubernetes.io/arch": GO_ARCHITECTURES[architecture]}}
    return {name: merge(on_node(name), only) for name in named}


def _code(task: Task, manifests: Manifests, plans: list[layout.Candidate]) -> Object:
    code = manifests.code(bundle.build(), json.dumps(plans, separators=(",", ":")))
    size = len(json.dumps(code))
    if size > _CONFIG_MAP_BYTES:
        raise NixlopsError(
            f"its ConfigMap would have {size:,} bytes, and one holds 1 MiB; choose fewer nodes"
        )
    if size > _ANNOTATION_BYTES:
        task.warn("The rendered plan is large: use `kubectl apply --server-side`.")
    return code


def _objects(session: Session, architecture: str, image: str) -> Iterator[Object]:
    task, options, info = session.task, session.options, session.run.info
    settings = task.settings
    if settings.nvlink:
        raise NixlopsError("nixlops_nvlink is true, but only a controller can prove that path")
    # A token of its own, so that neither the run nor its clean-up touches these objects.
    token = f"{info['token']}-{GO_ARCHITECTURES[architecture]}"
    manifests = session.manifests(options.namespace, token)
    placements = _placements(session, manifests, architecture)
    gpus = {name: session.real_gpus(name) for name in placements}
    pairs = selection.pairs(task, info["inventory"])
    plans = unseen.candidates(
        settings, choice.engine(task), info["run_id"], gpus, pairs, session.demand.claims_all
    )
    seconds = 2 * settings.launch.start_timeout + max(time_limit(entry["plan"]) for entry in plans)
    key = secrets.token_hex(16)
    yield _code(task, manifests, plans)
    yield manifests.network_policy()
    yield from [] if settings.etcd.access else manifests.etcd()
    for number, (name, placement) in enumerate(placements.items(), start=1):
        node = task.on(name)
        if node.settings.tests.secrets:
            names = listed(placeholder.split()[1] for placeholder in node.settings.tests.secrets)
            raise NixlopsError(
                f"a file cannot hold {names}, which may be secret; "
                "use env, or a Secret under envFrom, in nixlops_pod_spec instead"
            )
        etcd = node.settings.etcd.access or manifests.etcd_access()
        alone = layout.Alone(
            etcd=etcd,
            port_range=node.settings.network.port_range,
            key=key,
            overwrites_files=node.settings.tests.overwrite_files,
        )
        resources = session.resources(name, len(placements) == 1)
        pod = session.worker_pod(manifests, str(number), node, image, placement, resources, alone)
        yield manifests.job(str(number), pod, seconds)


def render(session: Session) -> None:
    if session.state.get("profile", TCP) is None:
        [question] = (check for check in session.run.all_checks if check.id == "fabric")
        raise NixlopsError(question.text)
    task, image = session.task, choice.chosen(session.task)
    known = list(image["architectures"]) or choice.architectures(task) or list(GO_ARCHITECTURES)
    failures = {}
    wanted = [name for name in GO_ARCHITECTURES if name in known]
    for architecture in wanted:
        path = task.run.path / "manifests" / f"nixlbench-{architecture}.yaml"
        try:
            objects = list(
                _objects(session, architecture, lookup.for_architecture(image, architecture))
            )
            write_text(path, yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=100))
            task.say(f"For kubectl apply: {path}")
        except NixlopsError as error:
            failures[architecture] = f"no {path.name}: {error}"
            task.warn(failures[architecture])
    if len(failures) == len(wanted) and not task.selects("deploy"):
        raise NixlopsError("; ".join(failures.values()) or f"NIXL does not run on {known[0]}")
