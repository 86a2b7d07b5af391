"""The `nixlops_gpu_stack*` variables, checked and typed."""

from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils.contract.masking import URL_WITH_SECRET
from ...module_utils.errors import NixlopsError
from . import paths, values
from .groups import Variables
from .images import parse_image


class Chart(NamedTuple):
    name: str  # also of the release, and by default of its namespace
    repository: str
    version: str


DEVICE_PLUGIN = Chart(
    "nvidia-device-plugin", "https://nvidia.github.io/k8s-device-plugin", "0.20.0"
)
OPERATOR = Chart("gpu-operator", "https://helm.ngc.nvidia.com/nvidia", "v26.7.0")
CHARTS = {"device-plugin": DEVICE_PLUGIN, "operator": OPERATOR}


class StackOptions:
    def __init__(self, variables: Variables) -> None:
        written = (variables.optional("gpu_stack") or "device-plugin").replace("_", "-")
        self.chart = CHARTS[values.choice("nixlops_gpu_stack", written, CHARTS)]
        self.state = values.choice(*variables.raw("gpu_stack_state"), ["present", "absent"])
        namespace = variables.optional("gpu_stack_namespace") or self.chart.name
        self.namespace = values.namespace("nixlops_gpu_stack_namespace", namespace)
        self.values: dict[str, Any] = values.mapping(*variables.raw("gpu_stack_values"))
        self.resource = values.resource(*variables.raw("gpu_resource"))
        self.seconds = variables.start_timeout
        self.image = variables.required("gpu_stack_image")
        parse_image("nixlops_gpu_stack_image", self.image)
        self.local: Path | None = None
        self.source = self._source(variables) if self.state == "present" else []

    def _source(self, variables: Variables) -> list[str]:
        """Helm's arguments that name the chart."""
        given, repository, version = (
            variables.optional(f"gpu_stack_{name}") for name in ("chart", "repository", "version")
        )
        if URL_WITH_SECRET.search(f"{given} {repository}"):
            raise NixlopsError("the chart's URL holds a login; give that to helm itself")
        if given and repository:
            raise NixlopsError("set nixlops_gpu_stack_chart or _repository, not both")
        if not given:
            return [
                f"--repo={repository or self.chart.repository}",
                f"--version={version or self.chart.version}",
                self.chart.name,
            ]
        if not given.startswith(("oci://", "http://", "https://")):
            self.local = paths.expanded(given).absolute()
            if not paths.exists(self.local):
                raise NixlopsError(f"nixlops_gpu_stack_chart: there is nothing at {self.local}")
        return [*([f"--version={version}"] if version else []), str(self.local or given)]
