"""End a run that cannot go on, and leave results that say why."""

from typing import NoReturn

from ...module_utils.errors import NixlopsError
from ..analysis.from_run import analyze_run
from ..model.results import Results
from ..report import files, terminal
from ..task.task import Step


def write_results(step: Step) -> Results:
    results = analyze_run(step.run)
    if not step.check_mode:
        files.write_all(step.run.path, results, step.run)
        if step.opened["new"] and step.only_checks:
            step.run.make_latest()
    return results


def abort(step: Step, error: NixlopsError) -> NoReturn:
    step.run.update_info(error=str(error))
    findings = write_results(step).findings
    raise NixlopsError("; ".join(map(terminal.finding_text, findings))) from error


def halt(step: Step, error: NixlopsError) -> None:
    """Once containers hold GPUs, the playbook must go on to collect and remove them.

    The steps in between then do nothing, and the verdict fails.
    """
    if not step.run.info.get("containers"):
        abort(step, error)
    step.run.update_info(error=str(error))
    write_results(step)
