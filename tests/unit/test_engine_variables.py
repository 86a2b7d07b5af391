"""What a worker sets for UCX by itself."""

from types import SimpleNamespace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.worker import engines

HOOKS = "UCX_MEM_MMAP_HOOK_MODE"


@pytest.mark.parametrize(
    ("options", "given", "expected"),
    [
        ({}, {}, "none"),
        ({"kind": "drill"}, {}, "none"),
        ({"reregister_mem": True}, {}, None),
        ({"kind": "rdma"}, {}, None),
        ({}, {HOOKS: "reloc"}, "reloc"),
        ({"kind": "rdma"}, {HOOKS: "reloc"}, "reloc"),
    ],
)
def test_memory_hooks_are_off_unless_something_may_want_them(monkeypatch, options, given, expected):
    monkeypatch.delenv(HOOKS, raising=False)
    launch = SimpleNamespace(case={"effective": {"backend": "UCX"}, "options": options, "env": {}})
    stage = {"env": given, "install_dir": None, "secrets": {}}
    shown, whole = engines._environment(stage, launch, None)
    assert (shown.get(HOOKS), whole.get(HOOKS)) == (expected, expected)
