"""The controller's steps that decide on the image, and on who builds it."""

from ...module_utils.contract.names import GO_ARCHITECTURES
from ...module_utils.errors import NixlopsError
from ..images import lookup, recipe
from ..model.records import Build, Image
from ..store.files import read_json, write_json
from ..task.task import Step, private_dir
from .stopping import abort

BUILD_GROUP = "nixl_build_hosts"


def chosen(step: Step) -> Image:
    """What this run has built or was given, else what an earlier run has built."""
    image = step.run.image
    if image is None:
        options = step.image_options
        image = lookup.look_up(
            options.given or recipe.Inputs(step.settings, options).image(), options
        )
        write_json(step.run.image_file, image)
        if image["unread"]:
            step.warn(f"Using {image['name']} by name, not by digest: {image['unread']}")
    return image


def engine(step: Step) -> str:
    """`auto` only where nothing is known of what the image holds."""
    settings, options = step.settings, step.image_options
    return (
        settings.engine
        if options.given and not settings.optional("nixlbench_path")
        else options.engine
    )


def architectures(step: Step) -> list[str]:
    """Those asked for, else those of the nodes, as far as they are known."""
    run = step.run
    if step.builds_fake_gpus:
        return list(step.registered("_nixlops_fake_gpu_nodes")["architectures"])
    if run.cluster:
        found = set(run.cluster["nodes"].values())
    else:
        hosts = filter(None, map(run.docker_host, run.healthy_nodes()))
        found = {host["docker"]["architecture"] for host in hosts}
    return step.image_options.architectures or [name for name in GO_ARCHITECTURES if name in found]


def _why_no_build(step: Step) -> str | None:
    if not (step.opened["image_only"] or step.builds_fake_gpus):
        if step.run.launcher == "host":
            return "the launcher host needs no image"
        if step.run.launcher == "slurm":
            return "the launcher slurm runs on the host, or in the image that nixlops_image names"
    if step.image_options.given:
        return f"{step.image_options.variable} names the image"
    return None if step.selects("build") else "nixlops_steps leaves it out"


def prepare(step: Step) -> None:
    step.result["hosts"] = []
    if cause := _why_no_build(step):
        step.say(f"No image is built: {cause}.")
        return
    try:
        inputs = recipe.Inputs(step.settings, step.image_options)
        write_json(step.run.image_dir / "recipe.json", inputs.recipe())
    except NixlopsError as error:
        abort(step, error)
    for name, packed in inputs.sources.items():
        (private_dir() / f"{name}.tar").write_bytes(packed)
    step.result["sources"] = {name: str(private_dir() / f"{name}.tar") for name in inputs.sources}
    step.result["hosts"] = [{"host": host} for host in step.group(BUILD_GROUP) or ["localhost"]]


def assign(step: Step) -> None:
    run = step.run
    confirm(step)
    names = [item["host"] for item in step.registered("_nixlops_image_inputs")["hosts"]]
    hosts = {host: read_json(run.build_host_file(host)) for host in names}
    wanted = architectures(step) or [next(iter(hosts.values()))["architecture"]]
    step.result["builds"] = []
    for architecture, host in recipe.assign(wanted, hosts).items():
        work_dir = step.on(host).variables.required("work_dir")
        path = f"{work_dir}/nixlops-{run.info['token']}-build-{GO_ARCHITECTURES[architecture]}"
        native = hosts[host]["architecture"] == architecture
        step.result["builds"].append(
            Build(architecture=architecture, host=host, native=native, path=path)
        )


def would_be_built(step: Step) -> bool:
    """Under --check, where the registry then has no image to look up."""
    states = (read_json(step.run.image_dir / f"{name}.json", {}) for name in GO_ARCHITECTURES)
    return any(state.get("needed") for state in states)


def confirm(step: Step) -> None:
    """The steps on build hosts only note their failures, so that all builds are removed first."""
    if error := step.run.halted:
        abort(step, NixlopsError(error))
