"""Spares the tests' Python processes work that each of them would repeat.

Ansible's modules and the workers run from zip files, whose code Python compiles anew, and twice,
in every process. Ansible keeps no compiled code of a collection either.

The Makefile copies this file into .venv, where each process imports it at its start.
It acts only while the folder `compiled` lies beside it, which `make bench` removes.
"""

import _imp
import gc
import marshal
import os
import sys
import zipimport

# Without pathlib, whose import would cost every process more than all of this.
FOLDER = f"{os.path.dirname(__file__)}/compiled"  # noqa: PTH120


def compile_once(source, filename, *arguments, **options):
    """An entry is named by its source, so it is never stale."""
    entry = f"{FOLDER}/{_imp.source_hash(sys.flags.optimize, os.fsencode(source)).hex()}"
    try:
        with open(entry, "rb") as file:  # noqa: PTH123
            code = marshal.loads(file.read())
    except (OSError, EOFError, ValueError):
        code = compile(source, filename, *arguments, **options)
        try:
            unfinished = f"{entry}.{os.urandom(8).hex()}"
            with open(unfinished, "wb") as file:  # noqa: PTH123
                file.write(marshal.dumps(code))
            os.replace(unfinished, entry)  # noqa: PTH105
        except OSError:
            pass
    _imp._fix_co_filename(code, filename)
    return code


def prepare_playbook():
    from ansible.utils.collection_loader import _collection_finder

    _collection_finder.compile = compile_once
    if "NIXLOPS_TESTBED_HAS_CLUSTER" in os.environ:
        import kubernetes  # noqa: F401  (once, instead of once in the fork of each task)


if os.access(FOLDER, os.W_OK):
    zipimport.compile = compile_once
    gc.set_threshold(50_000)  # most of what these short processes allocate, they keep
    if any(word.endswith("/ansible-playbook") for word in getattr(sys, "orig_argv", [])[:2]):
        prepare_playbook()
