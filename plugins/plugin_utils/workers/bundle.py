"""Pack the code that runs on nodes into one zip file that Python can execute."""

import base64
import functools
import io
import zipfile
from pathlib import Path

_SOURCE = Path(__file__).resolve().parents[2] / "module_utils"
_PACKAGE = "nixlops_node"
_NOT_FOR_WORKERS = ("containers", "kind", "toolkit")
_MAIN = f"""\
import functools
import gc
import importlib
import sys
import zipimport


class Importer(zipimport.zipimporter):
    # zipimport compiles a module to learn its file's name, and then again to run it.
    get_code = functools.cache(zipimport.zipimporter.get_code)

    def get_filename(self, name):
        return self.get_code(name).co_filename


gc.set_threshold(50_000)  # or else a tenth of a start is spent in search of garbage
sys.path_hooks.insert(0, Importer)
module, function = {{
    "worker": ("worker.main", "main"),
    "piped": ("piped", "main"),
    "container": ("worker.container", "main"),
    "submit": ("worker.control", "submit"),
    "follow": ("worker.control", "follow"),
    "remove": ("worker.control", "remove"),
    "probe": ("probe.main", "main"),
    "drill": ("elastic.drill", "main"),
    "member": ("elastic.member", "main"),
    "ep": ("elastic.upstream", "main"),
    "relay": ("slurm.relay", "main"),
    "ask": ("slurm.ask", "main"),
    "agent": ("slurm.agent", "main"),
}}[sys.argv[1]]
getattr(importlib.import_module("{_PACKAGE}." + module), function)()
gc.freeze()  # nor need it be sought at the exit
"""


def build() -> bytes:
    files = {"__main__.py": _MAIN}
    unused = {path for name in _NOT_FOR_WORKERS for path in _SOURCE.glob(f"{name}/*")}
    for path in sorted(set(_SOURCE.rglob("*.py")) - unused):
        name = _PACKAGE / path.relative_to(_SOURCE)
        files.setdefault(str(name.with_name("__init__.py")), "")
        files[str(name)] = path.read_text(encoding="utf-8")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, text in files.items():
            archive.writestr(entry, text)
    return content.getvalue()


@functools.cache
def as_text() -> str:
    return base64.b64encode(build()).decode()
