"""A copy of the objects that a query finds, which one watch keeps current for all threads."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .api import Api
from .manifests import Object, name_of
from .patience import ApiError

_WATCH_SECONDS = 30
_LISTED_IN_A_SECOND = 100


class Mirror:
    """It starts when it is first read. Without the right to watch, it lists again and again."""

    def __init__(
        self, api: Api, kind: str, key: Callable[[Object], str | None], **query: Any
    ) -> None:
        """`key` files an object, or drops it."""
        self._api, self._path, self._key, self._query = api, api.path(kind), key, query
        self._lock = threading.Lock()
        self._filed: dict[str, dict[str, Object]] = {}
        self._changed: dict[str, threading.Event] = defaultdict(threading.Event)
        self._error: ApiError | None = None
        self._listed = threading.Event()
        self._closed: threading.Event | None = None  # of the thread that is at work

    def get(self, key: str) -> list[Object]:
        with self._lock:
            if self._closed is None:
                self._closed, self._listed = threading.Event(), threading.Event()
                threading.Thread(target=self._keep_up, args=[self._closed], daemon=True).start()
        self._listed.wait()
        with self._lock:
            if self._error:
                raise self._error
            self._changed[key].clear()
            return list(self._filed.get(key, {}).values())

    def await_change(self, key: str, seconds: float) -> None:
        """Since the last `get`."""
        with self._lock:
            changed = self._changed[key]
        changed.wait(seconds)

    def close(self) -> None:
        """Its thread ends with the next news. Reading starts another."""
        with self._lock:
            if self._closed:
                self._closed.set()
            self._closed = None

    def _list(self) -> tuple[dict[str, dict[str, Object]], str]:
        filed: dict[str, dict[str, Object]] = {}
        for page in self._api.pages(self._path, **self._query):
            for item in page["items"] or []:
                if (key := self._key(item)) is not None:
                    filed.setdefault(key, {})[name_of(item)] = item
        return filed, page["metadata"]["resourceVersion"]

    def _take(self, kind: str, item: Object) -> None:
        if kind != "BOOKMARK" and (key := self._key(item)) is not None:
            self._filed.setdefault(key, {})[name_of(item)] = item
            if kind == "DELETED":
                del self._filed[key][name_of(item)]
            self._changed[key].set()

    def _watch(self, version: str, closed: threading.Event) -> None:
        while not closed.wait(0.05):
            for change in self._api.watch(self._path, version, _WATCH_SECONDS, **self._query):
                with self._lock:
                    if closed.is_set():
                        return
                    self._take(change["type"], change["object"])
                version = change["object"]["metadata"]["resourceVersion"]

    def _keep_up(self, closed: threading.Event) -> None:
        while not closed.is_set():
            filed, version, failure = self._filed, "", None
            try:
                filed, version = self._list()
            except ApiError as error:
                failure = error
            except (LookupError, TypeError) as error:  # readers must not wait for a dead thread
                failure = ApiError(0, f"cannot read the list at {self._path}: {error!r}")
            with self._lock:
                if closed.is_set():
                    return
                for key, changed in self._changed.items():
                    if filed.get(key) != self._filed.get(key):
                        changed.set()
                self._filed, self._error = filed, failure
                self._listed.set()
            if not failure:
                with contextlib.suppress(ApiError, LookupError, TypeError):  # a list makes it good
                    self._watch(version, closed)
            closed.wait(1 + len(filed) / _LISTED_IN_A_SECOND)
