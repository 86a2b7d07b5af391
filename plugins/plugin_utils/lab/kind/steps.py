"""The steps of kind.yml. They belong to no run."""

import re
from typing import Any

from ....module_utils.containers.registry import is_loopback
from ....module_utils.errors import NixlopsError
from ....module_utils.kind import devices
from ...model.text import listed
from ...phases import toolkit
from ...settings import paths, values
from ...settings.gpu_stack import StackOptions
from ...settings.images import parse_image
from ...settings.text_files import read_text
from ...settings.variables import PREFIX, VARIABLES
from ...task.task import Step
from . import layout, listing

_STATES = ("present", "absent", "purged", "listed")
# The other toolkit variables are meant for hosts, and a worker needs other values.
_INHERITED = (
    *("toolkit_version", "toolkit_repository", "toolkit_key_url", "toolkit_verify_image"),
    *("smi_timeout", "checks"),
)
_IN_WORKERS = {
    "launcher": "host",
    "gpus": "auto",
    "toolkit_manage": True,
    "toolkit_restart": True,
    "toolkit_runtimes": ["containerd"],
    **{
        name: VARIABLES[PREFIX + name]
        for name in ("toolkit_set_as_default", "toolkit_cdi", "toolkit_settings")
    },
}


def _registry_port(step: Step) -> int | None:
    """A registry is started only where nixlops_registry names a port of this machine."""
    host = step.variables.registry.split("/")[0]
    port = re.search(r":(\d+)$", host)
    return int(port[1]) if port and is_loopback(host) else None


def _info(step: Step, **asked: Any) -> dict[str, Any]:
    docker_host, timeout = step.variables.optional("docker_host"), step.variables.smi_timeout
    return step.module("kind_info", docker_host=docker_host, smi_timeout=timeout, **asked)


def _from_template(step: Step, path: str) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The config, and what was read of the machine for it."""
    try:
        text = read_text(path)
        layout.check_template(text)
        info = _info(step, host_gpus=True) if re.search(r"\b(num_)?gpus\b", text) else None
        gpus = info["host_gpus"] if info else []
        return layout.read_config(step.render(text, gpus=gpus, num_gpus=len(gpus))), info
    except NixlopsError as error:
        raise NixlopsError(f"nixlops_kind_config {path}: {error}") from error


def _config(step: Step, name: str, workers: int) -> dict[str, Any] | None:
    """None for plain workers."""
    wanted = layout.read(*step.variables.raw("kind_gpus"))
    template = step.variables.optional("kind_config")
    if template and wanted != "none":
        raise NixlopsError("set nixlops_kind_config or nixlops_kind_gpus, not both")
    if template:
        config, info = _from_template(step, template)
    elif wanted == "none":
        return None
    else:
        info = _info(step, host_gpus=True)
        config = layout.to_config(wanted, workers, info["host_gpus"])
    mounts = layout.mounts_by_node(name, config)
    if any(map(devices.requests, mounts.values())):
        step.toolkit  # noqa: B018 - checked before the cluster is made
        info = info or _info(step, host_gpus=True)
        given_out = layout.owners(mounts, info["host_gpus"])
        others = [cluster for cluster in info["clusters"] if cluster["name"] != name]
        for remark in layout.remarks(given_out, info["host_gpus"], others):
            step.warn(remark)
    return config


def _list(step: Step, name: str) -> None:
    clusters = _info(step)["clusters"]
    step.say(listing.clusters_text(clusters))
    if any(cluster["name"] == name and not cluster["stopped"] for cluster in clusters):
        step.say(f"GPUs of {name}:\n{listing.gpus_text(_info(step, name=name)['nodes'])}")


def provide_cluster(step: Step) -> None:
    """`hosts` are the GPU workers, for the toolkit role, and `stack` asks for gpu_stack.yml."""
    variables = step.variables
    name = variables.required("kind_name")
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,39}", name):
        raise NixlopsError(f"nixlops_kind_name is {name!r}; use up to 40 of a-z, 0-9, '.' and '-'")
    state = values.choice(*variables.raw("kind_state"), _STATES)
    step.result.update(hosts=[], stack=False)
    if state == "listed":
        _list(step, name)
        return
    wants_stack = state == "present" and bool(variables.optional("gpu_stack"))
    if wants_stack:
        StackOptions(variables)  # checked before the cluster is made
    for variable in ("kind_image", "kind_registry_image", "toolkit_verify_image"):
        if state == "present" and (image := variables.optional(variable)):
            parse_image(PREFIX + variable, image)
    kubeconfig = variables.optional("kubeconfig")
    workers = values.count(*variables.raw("kind_workers"), 0, 100)
    made = step.module(
        "kind_cluster",
        cache_dir=variables.required("cache_dir"),
        docker_host=variables.optional("docker_host"),
        image=variables.optional("kind_image"),
        kubeconfig=kubeconfig and str(paths.expanded(kubeconfig).absolute()),
        name=name,
        registry_image=variables.required("kind_registry_image"),
        registry_port=_registry_port(step),
        retain=values.boolean(*variables.raw("kind_retain")),
        smi_timeout=variables.smi_timeout,
        state=state,
        trial_image=variables.optional("toolkit_verify_image"),
        wait=values.seconds(*variables.raw("kind_wait")),
        workers=workers,
        config=_config(step, name, workers) if state == "present" else None,
    )
    if state == "purged":
        step.say(f"Deleted: {', '.join(made['deleted']) or 'nothing'}.")
    if step.check_mode and made["changed"]:
        return
    inherited = {name: variables.raw(name)[1] for name in _INHERITED}
    step.result.update(
        # Under names of their own, since the inventory may list the nodes for a run.
        hosts=[{"name": f"{node}.kind", "container": node} for node in made["gpu_nodes"]],
        in_workers={PREFIX + key: value for key, value in (inherited | _IN_WORKERS).items()},
        docker_host=variables.optional("docker_host"),
        stack=wants_stack,
        for_stack={f"{PREFIX}kube_context": f"kind-{name}"},
    )


def confirm_cluster(step: Step) -> None:
    """Ansible passes over a play whose hosts --limit has left out."""
    hosts = step.registered("_nixlops_kind_cluster")["hosts"]
    if missed := [host["container"] for host in hosts if not toolkit.has_visited(host["name"])]:
        raise NixlopsError(f"{listed(missed)} got no toolkit; run kind.yml without --limit")
