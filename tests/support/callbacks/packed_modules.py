"""Lets the tests' playbooks share the modules that Ansible has packed, at 0.25 s each."""

import os
from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "packed_modules"

    def v2_playbook_on_start(self, playbook):
        if shared := os.environ.get("TEST_PACKED_MODULES"):
            Path(shared).mkdir(exist_ok=True)
            Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(shared)
