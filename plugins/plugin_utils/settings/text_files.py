"""Read a file of the user's, however an editor has saved it."""

import json

from ...module_utils.errors import NixlopsError
from . import paths

_MAX_BYTES = 1 << 20


def read_text(path: str) -> str:
    try:
        with paths.expanded(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise NixlopsError(f"cannot read it on the controller: {error.strerror}") from error
    if len(content) > _MAX_BYTES:
        raise NixlopsError("it is larger than 1 MiB")
    try:
        return content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise NixlopsError("it is not text in UTF-8 or UTF-16") from error
