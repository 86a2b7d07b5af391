"""The steps of kind.yml. They belong to no run."""

import re
from typing import Any

from ....module_utils.errors import NixlopsError, about
from ....module_utils.kind import devices
from ...model.text import listed
from ...settings import paths
from ...settings.text_files import read_text
from ...settings.variables import PREFIX, VARIABLES
from ...store.toolkit_notes import notes_file
from ...task.task import Task
from . import layout, listing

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


def _info(task: Task, **asked: Any) -> dict[str, Any]:
    docker_host, timeout = task.settings.host.docker_host, task.settings.preflight.smi_timeout
    return task.module("kind_info", docker_host=docker_host, smi_timeout=timeout, **asked)


def _from_template(task: Task, path: str) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The config, and what was read of the machine for it."""
    with about(f"nixlops_kind_config {path}"):
        text = read_text(path)
        layout.check_template(text)
        info = _info(task, host_gpus=True) if re.search(r"\b(num_)?gpus\b", text) else None
        gpus = info["host_gpus"] if info else []
        return layout.read_config(task.render(text, gpus=gpus, num_gpus=len(gpus))), info


def _config(task: Task) -> dict[str, Any] | None:
    """None for plain workers."""
    wanted = layout.read(*task.settings.variables.raw("kind_gpus"))
    name, template = task.settings.kind.name, task.settings.kind.config
    if template and wanted != "none":
        raise NixlopsError("set nixlops_kind_config or nixlops_kind_gpus, not both")
    if template:
        config, info = _from_template(task, template)
    elif wanted == "none":
        return None
    else:
        info = _info(task, host_gpus=True)
        config = layout.to_config(wanted, task.settings.kind.workers, info["host_gpus"])
    mounts = layout.mounts_by_node(name, config)
    if any(map(devices.requests, mounts.values())):
        task.settings.check("toolkit")
        info = info or _info(task, host_gpus=True)
        given_out = layout.owners(mounts, info["host_gpus"])
        others = [cluster for cluster in info["clusters"] if cluster["name"] != name]
        for remark in layout.remarks(given_out, info["host_gpus"], others):
            task.warn(remark)
    return config


def _list(task: Task, name: str) -> None:
    clusters = _info(task)["clusters"]
    task.say(listing.clusters_text(clusters))
    if any(cluster["name"] == name and not cluster["stopped"] for cluster in clusters):
        task.say(f"GPUs of {name}:\n{listing.gpus_text(_info(task, name=name)['nodes'])}")


def provide_cluster(task: Task) -> None:
    """`hosts` are the GPU workers, for the toolkit role, and `stack` asks for gpu_stack.yml."""
    settings, kind = task.settings, task.settings.kind
    task.result.update(hosts=[], stack=False)
    if kind.state == "listed":
        _list(task, kind.name)
        return
    wants_stack = kind.state == "present" and bool(kind.stack)
    if wants_stack:
        settings.check("gpu_stack")
    kubeconfig = settings.cluster.kubeconfig
    made = task.module(
        "kind_cluster",
        cache_dir=settings.host.cache_dir,
        docker_host=settings.host.docker_host,
        image=kind.image,
        kubeconfig=kubeconfig and str(paths.expanded(kubeconfig).absolute()),
        name=kind.name,
        registry_image=kind.registry_image,
        registry_port=kind.registry_port,
        retain=kind.retain,
        smi_timeout=settings.preflight.smi_timeout,
        state=kind.state,
        trial_image=kind.trial_image,
        wait=kind.wait,
        workers=kind.workers,
        config=_config(task) if kind.state == "present" else None,
    )
    if kind.state == "purged":
        task.say(f"Deleted: {', '.join(made['deleted']) or 'nothing'}.")
    if task.check_mode and made["changed"]:
        return
    inherited = {name: settings.variables.raw(name)[1] for name in _INHERITED}
    task.result.update(
        # Under names of their own, since the inventory may list the nodes for a run.
        hosts=[{"name": f"{node}.kind", "container": node} for node in made["gpu_nodes"]],
        in_workers={PREFIX + key: value for key, value in (inherited | _IN_WORKERS).items()},
        docker_host=settings.host.docker_host,
        stack=wants_stack,
        for_stack={f"{PREFIX}kube_context": f"kind-{kind.name}"},
    )


def confirm_cluster(task: Task) -> None:
    """Ansible passes over a play whose hosts --limit has left out."""
    hosts, folder = task.variables["_nixlops_kind_cluster"]["hosts"], task.play.private_dir
    if missed := [h["container"] for h in hosts if not notes_file(folder, h["name"]).exists()]:
        raise NixlopsError(f"{listed(missed)} got no toolkit; run kind.yml without --limit")
