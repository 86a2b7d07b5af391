"""What the commands print when they end."""

import contextlib
import shutil
import sys
from collections.abc import Iterable, Sequence

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Finding, Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import printable
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import terminal
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import as_json

EXIT_STATUS = {"pass": 0, "fail": 1, "error": 2}
# ssh has no terminal under Ansible, and says only this where it would have asked.
_SSH_HINTS = {
    "Host key verification failed": (
        "ssh cannot ask about a host key here. Check it and add it to known_hosts, by logging in "
        "once or with ssh-keyscan."
    ),
    "Permission denied (publickey": (
        "ssh cannot ask for a key's passphrase here. Load the key with ssh-add, or give the login "
        "after --: -u USER, --private-key FILE, or -k for a password."
    ),
}


def to_stderr(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not end the clean-up
        print(printable(text), file=sys.stderr, flush=True)


def to_stdout(text: str) -> None:
    print(printable(text), flush=True)


def ssh_hints(findings: Iterable[Finding]) -> list[str]:
    told = "\n".join(finding.message for finding in findings)
    return [f"Hint: {hint}" for sign, hint in _SSH_HINTS.items() if sign in told]


def show_results(results: Results, is_json: bool, remarks: Sequence[str] = ()) -> int:
    """The verdict comes last, also where both streams share a screen. Gives the exit status."""
    if is_json:
        sys.stdout.writelines(as_json(results))
        sys.stdout.flush()
        for line in [*remarks, terminal.verdict_line(results)] if remarks else ():
            to_stderr(line)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
        body, _, verdict = terminal.results_text(results, width).rpartition("\n")
        if body:
            to_stdout(body)
        for line in remarks:
            to_stderr(line)
        to_stdout(verdict)
    return EXIT_STATUS[results.status]
