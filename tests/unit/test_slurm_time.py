"""The time that a job asks for, and the limits that cannot hold a run."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import (
    forecast,
    time_limit,
)
from support import plans

CLUSTER = {
    "time_limits": {"short": "30:00", "day": "1-00:00:00", "open": "infinite"},
    "default_partition": "day",
}


def minutes(nodes, run=(), **given):
    settings = plans.settings(**given)
    needed = forecast.unplanned(settings, dict(run), settings.tests.pairs, nodes, 8)
    return time_limit.minutes(settings.slurm, CLUSTER, needed)


@pytest.mark.parametrize("rails", [1, 8, 16])
@pytest.mark.parametrize("given", [{}, {"suite": "sweep"}, {"pairs": "sample"}, {"pairs": "ring"}])
@pytest.mark.parametrize("flags", [(), (plans.CURRENT,)])
def test_what_is_asked_for_holds_the_plan_that_follows(rails, given, flags):
    nodes = {name: plans.node(name, *flags, gpus=8) for name in map(str, range(33))}
    plan, settings = plans.plan_for(nodes, **given), plans.settings(**given)
    for node in plan["nodes"] if rails > 1 else ():
        node["rails"] = [{"gpu": None, "nic": "any", "cpus": None}] * rails
    before, planned = (
        forecast.unplanned(settings, {}, settings.tests.pairs, 33, 8),
        forecast.of_plan(settings, plan),
    )
    assert 0 < before.least <= planned.least < planned.ample <= before.ample
    assert planned.least < schedule.time_limit(plan) / 50


def test_the_default_grows_with_the_run_from_an_hour_to_the_partitions_limit():
    assert minutes(2) == 60
    assert 60 < minutes(16) < minutes(64) < 12 * 60
    assert minutes(512, pairs="sample") < 3 * 60
    assert minutes(512) == 24 * 60 < minutes(512, slurm_partition="short,open")
    assert minutes(64, slurm_partition="short") == 30
    assert minutes(2, slurm_time_limit="5m") == 5


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"slurm_time_limit": "1h"}, "nixlops_slurm_time_limit is 60 min; raise or unset it"),
        ({"slurm_partition": "short"}, "partition short allows 30 min"),
    ],
)
def test_a_limit_that_cannot_hold_the_tests_is_refused_before_the_queue(given, cause):
    with pytest.raises(NixlopsError, match=f"the tests need at least 3 h .*{cause}"):
        minutes(64, expected_gb_s=0.05, **given)
    assert minutes(64, {"resumes": "few may be left"}, expected_gb_s=0.05, **given) <= 60


@pytest.mark.parametrize(
    ("given", "offers"),
    [({}, [600, 300, 150]), ({"slurm_time_limit": "8h"}, [480])],
)
def test_only_the_default_is_halved_and_never_below_the_need(given, offers):
    needed = forecast.Forecast(least=100 * 60, ample=600 * 60)
    assert time_limit.offers(plans.settings(**given).slurm, CLUSTER, needed) == offers


@pytest.mark.parametrize(("left", "warnings"), [("UNLIMITED", 0), ("2:00:00", 0), ("20:00", 1)])
def test_a_job_that_may_be_too_short_is_used_with_a_warning(left, warnings):
    said = []
    job = {"id": "7", "time_left": left}
    time_limit.check_job(job, False, forecast.Forecast(600, 3600), said.append)
    assert len(said) == warnings
