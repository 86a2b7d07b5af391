"""Signals that only a holder of the run's secret can make. Anyone can write to a private etcd."""

from __future__ import annotations

import hmac
from urllib.parse import quote, unquote


class Signer:
    """A signal lies wholly in its key's name, so that overwriting the key does not change it."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def _signature(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()[:32]

    def sealed(self, key: str, value: str) -> str:
        text = f"{key}={quote(value, safe='')}"
        return f"{text}={self._signature(text)}"

    def opened(self, sealed: str) -> tuple[str, str] | None:
        """The key and the value, unless someone else has made them."""
        text, _, signature = sealed.rpartition("=")
        if not hmac.compare_digest(signature.encode(), self._signature(text).encode()):
            return None
        key, _, value = text.rpartition("=")
        return key, unquote(value)
