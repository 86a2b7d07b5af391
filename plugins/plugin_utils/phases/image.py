"""The role `nixlops_image`, on the controller: what is to be built, and by whom."""

from ...module_utils.contract.names import GO_ARCHITECTURES
from ...module_utils.errors import NixlopsError
from ..images import choice, recipe
from ..model.records import Build
from ..store.files import read_json, write_json
from ..task.task import Task
from . import finding, opening
from .stopping import abort, aborting

BUILD_GROUP = "nixl_build_hosts"


def _open(task: Task) -> None:
    """An image can be built with no nodes, and with no preflight before it."""
    fake_gpus = task.settings.builds_fake_gpus
    # A run has one image, so the fake GPUs' gets a run of its own.
    if task.opened and not (fake_gpus or task.opened.get("fake_gpus")):
        finding.find_run(task)
    else:
        task.check_variables()
        task.settings.check("images", "host")
        task.open(opening.create_run(task, [], []), new=True, image_only=True, fake_gpus=fake_gpus)


def _why_no_build(task: Task) -> str | None:
    if task.traits.why_no_image and not task.opened["image_only"]:
        return task.traits.why_no_image
    if task.settings.images.given:
        return f"{task.settings.images.given_by} names the image"
    return None if task.selects("build") else "nixlops_steps leaves it out"


def prepare(task: Task) -> None:
    _open(task)
    task.result["build_hosts"] = []
    if cause := _why_no_build(task):
        task.say(f"No image is built: {cause}.")
        return
    inputs = recipe.Inputs(task.settings)
    with aborting(task):
        write_json(task.run.image_dir / "recipe.json", inputs.recipe())
    files = {name: task.play.private_dir / f"{name}.tar" for name in inputs.sources}
    for name, file in files.items():
        file.write_bytes(inputs.sources[name])
    task.result["sources"] = {name: str(file) for name, file in files.items()}
    task.result["build_hosts"] = [{"host": h} for h in task.group(BUILD_GROUP) or ["localhost"]]


def assign(task: Task) -> None:
    run = task.run
    confirm(task)
    names = [item["host"] for item in task.variables["_nixlops_run"]["build_hosts"]]
    hosts = {host: read_json(run.build_host_file(host)) for host in names}
    wanted = choice.architectures(task) or [next(iter(hosts.values()))["architecture"]]
    task.result["builds"] = []
    for architecture, host in recipe.assign(wanted, hosts).items():
        work_dir = task.on(host).settings.host.work_dir
        path = f"{work_dir}/nixlops-{run.info['token']}-build-{GO_ARCHITECTURES[architecture]}"
        native = hosts[host]["architecture"] == architecture
        task.result["builds"].append(
            Build(architecture=architecture, host=host, native=native, path=path)
        )


def confirm(task: Task) -> None:
    """The steps on build hosts only note their failures, so that all builds are removed first."""
    if error := task.run.halted:
        abort(task, NixlopsError(error))
