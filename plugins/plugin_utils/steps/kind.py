"""The step of kind.yml. It belongs to no run."""

import re
from pathlib import Path

from ...module_utils.containers.registry import is_loopback
from ...module_utils.errors import NixlopsError
from ..plan import values
from .context import Step


def _registry_port(step: Step) -> int | None:
    """A registry is started only where nixlops_registry names a port of this machine."""
    host = step.variables.registry.split("/")[0]
    port = re.search(r":(\d+)$", host)
    return int(port[1]) if port and is_loopback(host) else None


def provide_cluster(step: Step) -> None:
    variables = step.variables
    name = variables.required("kind_name")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,39}", name):
        raise NixlopsError(f"nixlops_kind_name is {name!r}; use up to 40 of a-z, 0-9, '.' and '-'")
    kubeconfig = variables.optional("kubeconfig")
    step.module(
        "kind_cluster",
        cache_dir=variables.required("cache_dir"),
        docker_host=variables.optional("docker_host"),
        image=variables.optional("kind_image"),
        kubeconfig=kubeconfig and str(Path(kubeconfig).expanduser().absolute()),
        name=name,
        registry_image=variables.required("kind_registry_image"),
        registry_port=_registry_port(step),
        state=values.choice(*variables.raw("kind_state"), ["present", "absent"]),
        workers=values.count(*variables.raw("kind_workers"), 0, 100),
    )
