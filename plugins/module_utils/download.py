"""Download a file and check it."""

from __future__ import annotations

import hashlib
import http.client
import urllib.request
from typing import IO

from .errors import NixlopsError


def download(url: str, sha256: str | None, destination: IO[bytes]) -> None:
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            for chunk in iter(lambda: response.read(1 << 20), b""):
                digest.update(chunk)
                destination.write(chunk)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NixlopsError(f"download failed: {error}") from error
    if sha256 and digest.hexdigest() != sha256.lower():
        raise NixlopsError(f"the download has SHA-256 {digest.hexdigest()}, not {sha256.lower()}")
    destination.flush()
    destination.seek(0)
