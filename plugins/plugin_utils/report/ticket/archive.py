"""One finding as an archive, with the text to paste on top."""

import gzip
import io
import re
import tarfile
import textwrap
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path

from ....module_utils.contract import schedule
from ....module_utils.contract.masking import Secrets
from ....module_utils.contract.names import slug
from ....module_utils.contract.schedule import Plan
from ...model.results import TestResult
from ...model.text import listed, printable
from ...results.attempts import secrets_of
from ...store.files import read_json
from ...store.folder import RunFolder
from ...verdict import counters
from ..details import ends_of
from . import figures
from .commands import SCRIPT, Commands
from .hardware import Hardware
from .strangers import REMOVED, Strangers
from .subject import Subject

TEXT = "ticket.txt"
_MORE_NODES = "more-nodes.txt"
_NODES_IN_TEXT, _MEASUREMENTS, _LOG_BYTES = 2, 4, 1 << 20
_OUTPUTS = ("uname.txt", "ibv_devinfo.txt", "nvidia-smi-topo.txt")


def _etcd_hosts(tests: Iterable[TestResult]) -> set[str]:
    words = (word for test in tests for rank in test.ranks for word in rank.command)
    given = (word.partition("=")[2] for word in words if word.startswith("--etcd_endpoints="))
    return {re.sub(r"^\w+://|:\d+/?$", "", url) for urls in given for url in urls.split(",")}


def _planned(run: RunFolder, plan: Plan, result: TestResult) -> schedule.Test:
    retests: Plan = {**plan, "retests": list(chain(*run.waves))}
    flows = chain.from_iterable(schedule.load_rounds(plan))
    tests = chain(schedule.all_tests(plan), schedule.all_tests(retests), flows)
    return next(test for test in tests if test.id == result.id)


class Ticket:
    def __init__(self, run: RunFolder, subject: Subject) -> None:
        self._run, self._subject = run, subject
        self._course = subject.course(subject.lead) if subject.lead else []
        hosts = _etcd_hosts(test for _, test in self._course)
        self._strangers = Strangers(run, subject.involved, hosts)
        self._hardware = Hardware(run, subject, self._strangers)
        self._commands = None
        if (lead := subject.lead) and (plan := run.plan):
            self._commands = Commands(run, plan, _planned(run, plan, lead), lead, self._strangers)
        self.created = datetime.fromisoformat(run.info["created"])

    def _claim(self) -> Iterator[str]:
        finding = self._subject.finding
        # The fix is advice to the operator, in the terms of nixlops.
        message = finding.message if self._course else finding.message.partition(". Fix: ")[0]
        yield from textwrap.wrap(self._strangers.remove(message), 100, break_on_hyphens=False)
        if finding.switches:
            yield f"Switches: {self._strangers.remove(listed(finding.switches))}"
        if finding.kind == "switch":
            yield f"The nodes behind it are not themselves at fault: {listed(finding.nodes)}"

    def _caveat(self) -> Iterator[str]:
        subject, bad = self._subject, [test for _, test in self._course if test.failed]
        had_company = [test.round is not None or test.rails_at_once > 1 for test in bad]
        if subject.finding.kind == "intermittent":
            yield "The fault comes and goes, so one try may read a healthy figure."
        elif any(map(counters.is_named, bad)):
            yield "The figure may be healthy: watch the port's counters meanwhile."
        elif subject.is_under_load or (bad and all(had_company)):
            yield "It showed beside other flows. One pair alone may read a healthy figure."

    def _logs(self) -> Iterator[tuple[str, str]]:
        for number, (label, test) in enumerate(self._course[:_MEASUREMENTS], start=1):
            folder = self._run.attempt_dir(test.id, test.attempt)
            secrets = secrets_of(map(read_json, folder.glob("rank*.json")))
            for rank in test.ranks:
                for log in map(Path, rank.logs):
                    name = f"{slug(str(rank.node))}-{rank.role}-{log.name}"
                    text = ends_of(self._run.path / log, _LOG_BYTES, secrets)
                    yield f"logs/{number}-{label.replace(' ', '-')}/{name}", text

    def _of_nodes(self) -> Iterator[tuple[str, str]]:
        checks = self._run.all_checks
        for node in self._subject.involved[:_NODES_IN_TEXT]:
            own = (f"{c.level}: {c.id}: {c.message}\n" for c in checks if c.node == node)
            yield f"nodes/{slug(node)}/checks.txt", "".join(own)
            for path in filter(Path.exists, (self._run.node_dir(node) / n for n in _OUTPUTS)):
                yield f"nodes/{slug(node)}/{path.name}", ends_of(path, _LOG_BYTES, Secrets({}))

    def _text(self, attached: Iterable[str]) -> Iterator[str]:
        subject, finding = self._subject, self._subject.finding
        about = "" if finding.kind == "switch" else listed(finding.nodes)
        yield f"NIXL transfer fault ({finding.kind}){f': {about}' if about else ''}"
        run_id = self._strangers.remove(subject.results.run_id)
        yield f"Found by nixlops on {self.created:%Y-%m-%d at %H:%M %Z}, in run {run_id}."
        yield from ("", "== Claim", *self._claim())
        yield from ("", "== Figures", *figures.lines(subject, self._strangers))
        yield from ("", "== To reproduce the first row" if self._commands else "== To reproduce")
        if self._commands:
            yield from (*self._commands.lines(), *self._caveat())
        else:
            yield "No transfer is needed: the claim is what the node itself reports."
        yield from ("", "== Hardware")
        for node in subject.involved[:_NODES_IN_TEXT]:
            yield from self._hardware.lines(node)
        yield from ("== Attached", *attached)
        yield from (
            "",
            f"{REMOVED} stands for a name or address of something that is not involved.",
        )

    def files(self) -> dict[str, str]:
        stored = chain(self._logs(), self._of_nodes())
        files = {name: self._strangers.remove(text) for name, text in stored}
        if more := self._subject.involved[_NODES_IN_TEXT:]:
            files[_MORE_NODES] = printable("\n".join(chain(*map(self._hardware.lines, more))))
        if self._commands and self._commands.uses_script:
            files[SCRIPT] = Path(__file__).with_name(SCRIPT).read_text(encoding="utf-8")
        folders = dict.fromkeys(re.sub(r"[^/]+$", "", name) or name for name in files)
        return {TEXT: printable("\n".join(self._text(folders))) + "\n", **files}

    def packed(self, folder: str) -> bytes:
        """Its headers have no user, host or path."""
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for name, text in self.files().items():
                entry, data = tarfile.TarInfo(f"{folder}/{name}"), text.encode(errors="replace")
                entry.size, entry.mtime = len(data), int(self.created.timestamp())
                archive.addfile(entry, io.BytesIO(data))
        return gzip.compress(content.getvalue(), mtime=0)
