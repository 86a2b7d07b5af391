"""Which errors of the API server pass, and how long to wait for that."""

import contextlib
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from ...module_utils.errors import NixlopsError

Value = TypeVar("Value")
NO_ANSWER, UNAUTHORIZED, CONFLICT, THROTTLED = 0, 401, 409, 429
OUTAGE_SECONDS = 90
# The server has not acted on these. After the others, it may have.
TURNED_AWAY = (UNAUTHORIZED, CONFLICT, THROTTLED)
PASSING = (*TURNED_AWAY, NO_ANSWER, 500, 502, 503, 504)
_SECONDS = {THROTTLED: 300, 500: 20}  # a broken webhook gives 500 for good
_LOGIN_TRIES = 6
_LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 5, 60


class ApiError(NixlopsError):
    def __init__(self, status: int, message: str, reason: str = "", retry_after: int = 0) -> None:
        super().__init__(" ".join(message.split()))
        self.status, self.reason, self.retry_after = status, reason, retry_after


def error_of(status: int, headers: Mapping[str, str], body: bytes) -> ApiError:
    message, reason = body.decode(errors="replace"), ""
    with contextlib.suppress(ValueError, LookupError, TypeError):
        answer = json.loads(message)
        message, reason = str(answer["message"]), str(answer["reason"])
    asked = headers.get("retry-after", "")
    seconds = min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
    return ApiError(status, message[:1500] or f"HTTP status {status}", reason, seconds)


class Patience:
    """Threads share it, so that an outage is waited out once, and not once for each request."""

    def __init__(self, is_known: bool) -> None:
        self._is_known = is_known  # until it is, silence means a wrong address
        self._failing_since: dict[int, float] = {}

    def _served(self) -> None:
        self._is_known = True
        self._failing_since.clear()

    def _is_over(self, status: int, began: float, tries: int) -> bool:
        if status == UNAUTHORIZED:
            return tries >= _LOGIN_TRIES
        if status == NO_ANSWER and not self._is_known:
            return tries > 1
        now = time.monotonic()
        since = min(began, self._failing_since.setdefault(status, now))
        return now > since + _SECONDS.get(status, OUTAGE_SECONDS)

    def insist(self, attempt: Callable[[], Value], passing: Collection[int] = PASSING) -> Value:
        began: dict[int, float] = {}
        tries: Counter[int] = Counter()
        while True:
            try:
                value = attempt()
            except ApiError as error:
                status = error.status
                if status not in passing or error.reason == "AlreadyExists":
                    if 400 <= status < 500:
                        self._served()
                    raise
                tries[UNAUTHORIZED] *= status == UNAUTHORIZED  # only those in a row count
                tries[status] += 1
                if self._is_over(status, began.setdefault(status, time.monotonic()), tries[status]):
                    raise
                # At random, or all that were turned away together would come back together.
                pause = min(0.05 * 2 ** tries[status], _LONGEST_PAUSE) * random.uniform(0.5, 1)
                time.sleep(error.retry_after + pause)
            else:
                self._served()
                return value
