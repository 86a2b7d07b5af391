"""The name of an image."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import NixlopsError

DOCKER_HUB = "docker.io"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"localhost(?::\d+)?|[\w-]+(?:(?:\.[\w-]+)+(?::\d+)?|:\d+)|\[[0-9a-fA-F:]+\](?::\d+)?"
_REFERENCE = re.compile(
    rf"(?:({_HOST})/)?({_PART}(?:/{_PART})*)(?::(\w[\w.-]{{0,127}}))?(?:@(sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)


class Reference(NamedTuple):
    host: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Reference:
        match = _REFERENCE.fullmatch(text)
        if not match:
            # The text itself stays out of the message if it may hold a password.
            if re.search(r"@(?!sha256:)", text):
                raise NixlopsError("holds a login")
            raise NixlopsError(f"{text!r} is not the name of an image, such as host/path/name:tag")
        host, repository = match[1] or DOCKER_HUB, match[2]
        if host == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, match[3], match[4])

    @property
    def name(self) -> str:
        return f"{self.host}/{self.repository}"

    @property
    def version(self) -> str:
        """What to ask the registry for."""
        return self.digest or self.tag or "latest"

    def tagged(self, tag: str) -> Reference:
        return Reference(self.host, self.repository, tag)

    def pinned(self, digest: str) -> Reference:
        return Reference(self.host, self.repository, None, digest)

    def __str__(self) -> str:
        tag = f":{self.tag}" if self.tag else ""
        return self.name + tag + (f"@{self.digest}" if self.digest else "")
