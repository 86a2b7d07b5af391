"""What a caller can see of a playbook while it runs."""

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import Event
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder


class Watcher:
    """Ignores everything. An exception from a subclass stops the playbook."""

    def output(self, text: str) -> None:
        """A piece of Ansible's own output."""

    def said(self, text: str) -> None:
        """What a step has to say, such as the table of checks. It is part of the output too."""

    def role(self, name: str) -> None:
        """A task of this role starts."""

    def opened(self, run: RunFolder, only_looks: bool) -> None:
        """The playbook has its run. A new one may be meant to measure nothing."""

    def event(self, event: Event) -> None:
        """Of that run's folder."""

    def tick(self) -> None:
        """Several times a second."""

    def stopping(self) -> None:
        """The playbook has been cancelled, and the clean-up begins."""
