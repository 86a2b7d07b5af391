"""Ship galaxy.yml in the wheel, so that Ansible knows the collection's version."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GalaxyHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In an editable install the file would leave a stub that hides the checkout.
        if version != "editable":
            destination = "ansible_collections/nixlops/bench/galaxy.yml"
            build_data["force_include"]["galaxy.yml"] = destination
