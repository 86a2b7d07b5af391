"""The shared body of the two action plugins."""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils.errors import NixlopsError
from .context import Step


class StepAction(ActionBase):
    steps: Mapping[str, Callable[[Step], None]]

    def run(
        self, tmp: str | None = None, task_vars: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        super().run(tmp, task_vars)
        spec = {"step": {"type": "str", "required": True, "choices": list(self.steps)}}
        _, arguments = self.validate_argument_spec(spec)  # type: ignore[no-untyped-call]
        step = Step(self, task_vars or {})
        try:
            self.steps[arguments["step"]](step)
        except (NixlopsError, OSError) as error:
            step.result.update(failed=True, msg=str(error))
        return step.result
