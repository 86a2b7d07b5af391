"""Find a model's config.json, on the controller or on the Hugging Face Hub, and read it."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ...module_utils.errors import NixlopsError
from . import kv_hub, paths
from .kv_hub import FILE
from .text_files import read_text

_ID = re.compile(r"(?P<id>(?:(?P<owner>\w[\w.-]*)/)?\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?", re.A)
_WEIGHTS = (".safetensors", ".gguf", ".bin", ".pt", ".pth", ".onnx")
_OF_FILES = (".json", ".yml", ".yaml", ".txt", *_WEIGHTS)
_CACHED = "models--"  # how the Hub's cache begins a model's folder


def _in_folder(folder: Path) -> Path:
    """A model's folder in the Hub's cache holds a snapshot for each revision."""
    if paths.exists(folder / FILE):
        return folder / FILE
    if paths.exists(main := folder / "refs/main"):
        return folder / "snapshots" / read_text(str(main)).strip() / FILE
    snapshots = list(folder.glob(f"snapshots/*/{FILE}"))
    if len(snapshots) > 1:
        raise NixlopsError("it holds several snapshots; name one of them")
    if not snapshots:
        raise NixlopsError(f"the folder has no {FILE}")
    return snapshots[0]


def _name(file: Path) -> str:
    """Links are not followed, since the Hub's cache has them lead to a hash."""
    file = Path(os.path.normpath(file.absolute()))
    for folder in file.parents[:3]:
        if folder.name.startswith(_CACHED):
            return folder.name.removeprefix(_CACHED).replace("--", "/")
    return (file.name == FILE and file.parent.name) or file.stem


def _locate(written: str) -> tuple[str, Path]:
    path = paths.expanded(written)
    if path.suffix.lower() in _WEIGHTS and not paths.is_folder(path):
        raise NixlopsError(f"it names weights; give the {FILE} that goes with them")
    if paths.exists(path):
        file = _in_folder(path) if paths.is_folder(path) else path
        return _name(file), file
    on_hub = _ID.fullmatch(written.removeprefix("https://huggingface.co/"))
    if not on_hub or written.lower().endswith(_OF_FILES):
        place = "" if path.is_absolute() else f" in {Path.cwd()}"
        raise NixlopsError(f"there is no such file or folder{place} on the controller")
    if on_hub["owner"] and not on_hub["revision"] and paths.is_folder(path.parent):
        raise NixlopsError(
            f"the folder {path.parent} has no {path.name}; "
            f"for the Hugging Face model of that name, write {written}@main"
        )
    return on_hub["id"], kv_hub.fetch(on_hub["id"], on_hub["revision"])


def read(written: str) -> tuple[str, dict[str, Any]]:
    """The model's name, and its config."""
    name, file = _locate(written)
    text = read_text(str(file))
    if text.startswith("version https://git-lfs"):
        raise NixlopsError("it is only a pointer; run `git lfs pull`")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NixlopsError(f"it is not valid JSON: {error}") from error
    if not isinstance(document, dict):
        raise NixlopsError(f"it is not a JSON object, as a {FILE} is")
    return name, document
