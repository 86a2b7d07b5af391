"""Spares the tests' Python processes work that each of them would repeat.

Ansible's modules and the workers run from zip files, whose code Python compiles anew, and twice,
in every process. Ansible keeps neither a collection's compiled code nor its parsed routing table.

The Makefile copies this file into .venv, where each process imports it at its start.
It acts only while the folder `compiled` lies beside it, which each benchmark removes.
"""

import _imp
import atexit
import gc
import marshal
import os
import sys
import zipimport

# Without pathlib, whose import would cost every process more than all of this.
FOLDER = f"{os.path.dirname(__file__)}/compiled"  # noqa: PTH120


def made_once(make, source, *arguments, **options):
    """An entry is named by its source, so it is never stale."""
    digest = _imp.source_hash(sys.flags.optimize, os.fsencode(source)).hex()
    entry = f"{FOLDER}/{make.__name__}-{digest}"
    try:
        with open(entry, "rb") as file:  # noqa: PTH123
            return marshal.loads(file.read())
    except (OSError, EOFError, ValueError):
        made = make(source, *arguments, **options)
    try:
        unfinished = f"{entry}.{os.urandom(8).hex()}"
        with open(unfinished, "wb") as file:  # noqa: PTH123
            file.write(marshal.dumps(made))
        os.replace(unfinished, entry)  # noqa: PTH105
    except OSError:
        pass
    return made


def compile_once(source, filename, *arguments, **options):
    code = made_once(compile, source, filename, *arguments, **options)
    _imp._fix_co_filename(code, filename)
    return code


def prepare_playbook():
    from ansible.utils.collection_loader import _collection_finder as finder

    read_routing = finder._meta_yml_to_dict
    finder.compile = compile_once
    finder._meta_yml_to_dict = lambda *arguments: made_once(read_routing, *arguments)
    if "NIXLOPS_TESTBED_HAS_CLUSTER" in os.environ:
        import kubernetes  # noqa: F401  (once, instead of once in the fork of each task)


if os.access(FOLDER, os.W_OK):
    zipimport.compile = compile_once
    gc.set_threshold(50_000)  # most of what these short processes allocate, they keep
    atexit.register(gc.freeze)
    if any(word.endswith("/ansible-playbook") for word in getattr(sys, "orig_argv", [])[:2]):
        prepare_playbook()
