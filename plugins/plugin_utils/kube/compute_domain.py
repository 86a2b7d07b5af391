"""The ComputeDomain, for which NVIDIA's DRA driver runs IMEX and gives each pod a channel."""

import re

from ...module_utils.errors import NixlopsError
from ...module_utils.waiting import until
from . import survey
from .api import Api
from .manifests import DOMAIN_API, Object

CLIQUE_LABEL = "nvidia.com/gpu.clique"
DRIVER_FIX = "install NVIDIA's DRA driver for GPUs, and see that its controller runs"
_HGX = re.compile(r"\b[AHB]\d{2,3}\b")  # as in NVIDIA-H100-80GB-HBM3, but not NVIDIA-GB200
_TEMPLATE_SECONDS = 30
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")


def clique_of(node: Object) -> str | None:
    """An HGX board may have the label too, for a fabric that ends at its own NVSwitches."""
    labels = node["metadata"].get("labels", {})
    clique: str = labels.get(CLIQUE_LABEL, "").lower()
    has_cluster = clique.partition(".")[0].strip("0-")
    is_hgx = _HGX.search(labels.get("nvidia.com/gpu.product", ""))
    return clique if has_cluster and not is_hgx else None


def obstacle(api: Api) -> tuple[str, str] | None:
    """Why a run can have none, and the fix."""
    served = api.find(f"/apis/{DOMAIN_API}") or {}
    if all(entry["name"] != "computedomains" for entry in served.get("resources", ())):
        return f"the cluster has no CRD for a ComputeDomain ({DOMAIN_API})", DRIVER_FIX
    if denied := survey.denied(api, survey.FOR_NVLINK):
        cause = f"forbidden in namespace {api.namespace}: {', '.join(denied)}"
        return cause, "bind the Role of docs/kubernetes.md"
    return None


def await_template(api: Api, name: str) -> None:
    """A CRD outlasts its driver, so only the template shows that one is at work."""
    paths = [api.path("ResourceClaimTemplate", name, version) for version in _DRA_VERSIONS]
    if not until(lambda: any(map(api.find, paths)), _TEMPLATE_SECONDS, 0.5):
        raise NixlopsError(
            f"the ComputeDomain {name} got no ResourceClaimTemplate in {_TEMPLATE_SECONDS} s"
        )


def give_to(api: Api, name: str, owners: list[Object]) -> None:
    """It then expires with them, if no clean-up comes."""
    api.call("PATCH", api.path("ComputeDomain", name), {"metadata": {"ownerReferences": owners}})
