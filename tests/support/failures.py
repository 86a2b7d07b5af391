"""A pytest plugin that keeps failures for the end of `make test`, whose parts print in turn."""

import os
from pathlib import Path


def pytest_runtest_logreport(report):
    is_passed_on = "PYTEST_XDIST_WORKER" in os.environ  # to pytest's first process
    if report.failed and not is_passed_on and (kept := os.environ.get("TEST_FAILURES")):
        text = report.longreprtext
        brief = text if len(text) < 2000 else f"{text[:1200]}\n[...]\n{text[-800:]}"
        with Path(kept).open("a") as failures:
            failures.write(f"\n{brief}\nFAILED in {report.when}: {report.nodeid}\n")
