"""Which image a run deploys: by digest wherever the registry can be read."""

from ...module_utils.containers import engine
from ...module_utils.containers.reference import Reference
from ...module_utils.containers.registry import Refused, Repository
from ...module_utils.contract.names import ARCHITECTURES
from ...module_utils.errors import NixlopsError
from ..model.records import Image
from ..settings.images import Images


def pinned(image: Reference, digest: str, digests: dict[str, str]) -> Image:
    by_architecture = {name: str(image.pinned(own)) for name, own in digests.items()}
    return Image(
        name=str(image),
        reference=str(image.pinned(digest)),
        architectures=by_architecture,
        unread=None,
    )


def look_up(image: Reference, options: Images) -> Image:
    """Nodes may have a route or a login that the controller lacks, so that alone is no error."""
    given = options.login_arguments(image)
    login = engine.login_for(image, **given)
    try:
        published = Repository(image, login, options.insecure).find(image.version)
    except NixlopsError as error:
        if isinstance(error, Refused) and given:
            raise
        return Image(name=str(image), reference=str(image), architectures={}, unread=str(error))
    if not published:
        fix = f"check {options.given_by}" if options.given else "build it with image.yml"
        raise NixlopsError(f"the registry has no image {image}; {fix}")
    digests = {ARCHITECTURES.get(name, name): i["digest"] for name, i in published.images.items()}
    return pinned(image, published.digest, digests)


def for_architecture(image: Image, architecture: str | None) -> str:
    known = image["architectures"]
    if architecture and known and architecture not in known:
        raise NixlopsError(
            f"the image {image['name']} is for {', '.join(known)}, not {architecture}"
        )
    return known.get(architecture or "", image["reference"])
