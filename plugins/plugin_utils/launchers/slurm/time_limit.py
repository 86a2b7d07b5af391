"""The time that a job asks for, and whether a limit can hold the run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ....module_utils.errors import NixlopsError
from ....module_utils.slurm.client import Job
from ...model.text import show_duration
from ...settings.slurm import Slurm, clock_seconds
from .forecast import Forecast

_SHORTEST_DEFAULT, _SHORTEST_FALLBACK = 60, 15  # minutes
_TEST_LESS = "test less, as with nixlops_pairs=sample"


def _check(forecast: Forecast, seconds: int, limit: str, advice: str) -> None:
    if forecast.least > seconds:
        raise NixlopsError(
            f"the tests need at least {show_duration(forecast.least)}, and {limit}; "
            f"{advice} ({math.ceil(forecast.ample / 60)}m is ample), or {_TEST_LESS}"
        )


def _longest(options: Slurm, cluster: Mapping[str, Any]) -> tuple[int, str] | None:
    """The most seconds that one of the job's partitions allows, and its name."""
    limits = cluster["time_limits"]
    names = (options.partition or cluster["default_partition"] or "").split(",")
    seconds = [clock_seconds(limits.get(name, "")) for name in names]
    if options.has_job_option("partition") or not all(seconds):
        return None
    return max(zip(filter(None, seconds), names, strict=True))


def minutes(options: Slurm, cluster: Mapping[str, Any], forecast: Forecast) -> int:
    """To ask for. Slurm itself holds a given limit against the partition, which a QOS may lift."""
    if options.minutes:
        given = f"nixlops_slurm_time_limit is {options.minutes} min"
        _check(forecast, 60 * options.minutes, given, "raise or unset it")
        return options.minutes
    wanted = max(math.ceil(forecast.ample / 60), _SHORTEST_DEFAULT)
    if options.has_job_option("time") or not (longest := _longest(options, cluster)):
        return wanted
    seconds, name = longest
    limit = f"partition {name} allows {show_duration(seconds)}"
    _check(forecast, seconds, limit, "use one that allows more")
    return min(wanted, seconds // 60)


def offers(options: Slurm, cluster: Mapping[str, Any], forecast: Forecast) -> list[int]:
    """The minutes to ask for in turn, since a QOS or an account may allow less than the default."""
    found = [minutes(options, cluster, forecast)]
    is_default = not (options.minutes or options.has_job_option("time"))
    while is_default and found[-1] // 2 >= max(forecast.least / 60, _SHORTEST_FALLBACK):
        found.append(found[-1] // 2)
    return found


def check_job(
    job: Job, is_own: bool, forecast: Forecast, warn: Callable[[str], None] = lambda _: None
) -> None:
    seconds = clock_seconds(job["time_left"])
    if seconds is None:
        return
    limit = f"Slurm job {job['id']} has {show_duration(seconds)} left"
    advice = "set a longer nixlops_slurm_time_limit" if is_own else "use a longer job"
    _check(forecast, seconds, limit, advice)
    if forecast.ample > seconds:
        span = f"{show_duration(forecast.least)} to {show_duration(forecast.ample)}"
        warn(f"{limit}, and the tests may take {span}; nixlops_resume completes a run that is cut.")
