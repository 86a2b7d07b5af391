"""Judge runs and logs that are already there."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import given
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import Overrides
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import suggestion
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import (
    check_replaceable,
    write_all,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings import criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.criteria import Criteria
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import Variables
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.sharing import without_collection

from .playbook import StrPath


@without_collection()
def analyze(
    *paths: StrPath,
    baseline: StrPath | None = None,
    expected_gb_s: float | str | None = None,
    expect_rdma: bool | str | None = None,
    output_dir: StrPath | None = None,
    **thresholds: Any,
) -> Results:
    """Judge one run folder again, or loose logs; logs given together may be one test's ranks.

    The settings are the `nixlops_*` variables of the verdict, without their prefix. They replace
    a run's own. Nothing is written unless `output_dir` is given.
    """
    sources = [Path(path) for path in paths]
    run = given.run_at(sources)
    stored = run.info.get("criteria", {}) if run else {}
    if not isinstance(stored, dict):
        raise NixlopsError(f"the run folder {sources[0]} is damaged: its criteria are no mapping")
    own = asdict(Criteria.of({})) | stored
    for name in thresholds.keys() - own.keys():
        raise NixlopsError(f"unknown setting {name}{suggestion(name, own)}")
    chosen = Criteria.checked(Variables(own | thresholds, prefix=""))
    overrides = Overrides(
        {name: getattr(chosen, name) for name in thresholds},
        criteria.rate("expected_gb_s", expected_gb_s),
        criteria.automatic_or_boolean("expect_rdma", expect_rdma),
    )
    if (baseline or overrides.expected_gb_s) and overrides.criteria.get("judge_speed") is False:
        raise NixlopsError("a rate or a baseline is given, but judge_speed is false")
    if baseline is not None:
        overrides = replace(overrides, baseline=given.load_baseline(Path(baseline), chosen))
    if output_dir is not None and RunFolder(Path(output_dir)).exists():
        is_its_own = run and run.path.samefile(output_dir) and overrides == Overrides()
        if not is_its_own:
            raise NixlopsError(f"{output_dir} holds a run's own results; choose another folder")
    if output_dir is not None:
        check_replaceable(Path(output_dir))
    results = given.analyze(sources, overrides)
    if output_dir is not None:
        write_all(Path(output_dir), results, run)
    return results


def compare(before: StrPath, after: StrPath, **settings: Any) -> Results:
    """Judge `after` with `before` as its baseline. Raises if their engines or parameters differ."""
    return analyze(after, baseline=before, **settings)
