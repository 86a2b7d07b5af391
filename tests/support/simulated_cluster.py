"""Point an `InProcess` bench at the stand-in API server."""

import contextlib
from unittest import mock

from ansible_collections.nixlops.bench.plugins.plugin_utils.images import lookup
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.mirror import Mirror

from . import kubeconfigs

_DIGEST = f"sha256:{'0' * 64}"
_HASTE = 20


@contextlib.contextmanager
def connected(bench, port):
    """Simulated workers take no time, so the controller's pauses are shortened to match."""
    bench.variables |= {
        "nixlops_launcher": "kubernetes",
        "nixlops_image": "registry.invalid/nixl:1",
        "nixlops_kubeconfig": str(kubeconfigs.write(bench.folder, port)),
    }
    pause = Mirror.await_change
    with (
        mock.patch.object(
            lookup, "look_up", lambda image, _: lookup.pinned(image, _DIGEST, {"x86_64": _DIGEST})
        ),
        mock.patch.object(
            Mirror, "await_change", lambda self, key, seconds: pause(self, key, seconds / _HASTE)
        ),
    ):
        yield
