"""The image that a run uses, and the architectures that it must have."""

from ...module_utils.contract.names import GO_ARCHITECTURES
from ..model.records import Image
from ..store.files import write_json
from ..task.task import Task
from . import lookup, recipe


def chosen(task: Task) -> Image:
    """What this run has built or was given, else what an earlier run has built."""
    image = task.run.image
    if image is None:
        options = task.settings.images
        image = lookup.look_up(options.given or recipe.Inputs(task.settings).image(), options)
        write_json(task.run.image_file, image)
        if image["unread"]:
            task.warn(f"Using {image['name']} by name, not by digest: {image['unread']}")
    return image


def engine(task: Task) -> str:
    """`auto` only where nothing is known of what the image holds."""
    wanted, images = task.settings.engine, task.settings.images
    return wanted.name if images.given and not wanted.nixlbench_path else images.engine


def architectures(task: Task) -> list[str]:
    """Those asked for, else those of the nodes, as far as they are known."""
    run = task.run
    if task.settings.builds_fake_gpus:
        return list(task.variables["_nixlops_fake_gpu_nodes"]["architectures"])
    if run.cluster:
        found = set(run.cluster["nodes"].values())
    else:
        hosts = filter(None, map(run.docker_host, run.healthy_nodes()))
        found = {host["docker"]["architecture"] for host in hosts}
    return task.settings.images.architectures or [
        name for name in GO_ARCHITECTURES if name in found
    ]
