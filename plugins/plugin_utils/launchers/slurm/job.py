"""A run's job: wait for it in the queue, and say why it has ended."""

import re
import time
from collections.abc import Callable
from typing import Any

from ....module_utils.retry import retried
from ....module_utils.slurm.client import Job
from ..base import WorkersLost
from .link import CommandFailed, Link

_WAITING = ("PENDING", "CONFIGURING")
_LONGEST_PAUSE = 5  # slurmctld serves everyone
_RETRY_PAUSES = (2, 5, 5, 5)
_COMPLETING_SECONDS = 45
_TOO_LONG = re.compile(r"PartitionTimeLimit|MaxWallDurationPerJob|time limit is invalid")


class JobEnded(WorkersLost):
    pass


class TooLong(JobEnded):
    """For a partition, a QOS or an account."""


def why_ended(job: Job | None) -> str:
    if job is None:
        return "the Slurm job has ended"
    if job["state"] == "TIMEOUT" or job["reason"] == "TimeLimit":
        advice = "raise nixlops_slurm_time_limit, or test less"
        return f"Slurm job {job['id']} hit its time limit of {job['time_limit']}; {advice}"
    if job["state"] == "CANCELLED":
        return f"Slurm job {job['id']} was cancelled"
    reason = "" if job["reason"] == "None" else f" ({job['reason']})"
    return f"Slurm job {job['id']} is {job['state']}{reason}, no longer running"


def look_up(link: Link, subject: str, **arguments: Any) -> Any:
    """A busy slurmctld lets a request time out now and then."""
    return retried(lambda: link.call(subject, **arguments), CommandFailed, _RETRY_PAUSES)


def await_nodes(
    link: Link, job_id: str | None, seconds: int, say: Callable[[str], None]
) -> tuple[str, list[str]]:
    """The job's id and its nodes, once it runs. Without an id, the relay's own job is meant."""
    started, shown, pause = time.monotonic(), None, 0.05
    while True:
        seen = look_up(link, "job", job_id=job_id)
        job: Job | None = seen["job"]
        if job and job["state"] == "RUNNING":
            return job["id"], seen["nodes"]
        said = seen["refusal"] or (job["reason"] if job else "")
        if _TOO_LONG.search(said) and not job_id:  # it would wait for ever
            raise TooLong(
                f"Slurm does not allow the job's time limit: {said}; set "
                "nixlops_slurm_time_limit to the most that you may have, or test less"
            )
        if seen["refusal"] and (not job or job["state"] == "FAILED"):
            raise JobEnded(f"Slurm refused the job: {seen['refusal']}")
        if job["state"] not in _WAITING if job else job_id:
            raise JobEnded(f"{why_ended(job)} while it waited for nodes")
        status = f"Slurm job {job['id']} is {job['state']}: {job['reason']}" if job else None
        if status and status != shown:
            say(f"nixlops: {status}")
        shown = status
        if time.monotonic() > started + seconds:
            last = shown or "salloc has not answered"
            raise JobEnded(f"got no nodes within {seconds} s (nixlops_start_timeout). {last}")
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def check_running(link: Link, job_id: str | None) -> Job:
    """While its processes are being ended, Slurm does not yet say why."""
    deadline = time.monotonic() + _COMPLETING_SECONDS
    while True:
        job: Job | None = look_up(link, "job", job_id=job_id)["job"]
        if job and job["state"] == "RUNNING":
            return job
        if not job or job["state"] != "COMPLETING" or time.monotonic() > deadline:
            raise JobEnded(why_ended(job))
        time.sleep(1)
