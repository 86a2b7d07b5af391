"""A real sshd with its default limits, in front of the SSH test hosts."""

import contextlib
import shlex
import subprocess

from support.runs import wait_until

from . import ssh_hosts

DROPPED = "past MaxStartups"


class Bastion:
    def __init__(self, testbed, folder):
        self._testbed, self._folder = testbed, folder
        self._log, self._gate = folder / "bastion.log", folder / "bastion.closed"
        self._enter = ["nsenter", f"--net=/proc/{(testbed / 'pid').read_text()}/ns/net"]

    @property
    def drops(self):
        return self._log.read_text().count(DROPPED)

    def hold_logins(self):
        """Until its next drop, so that the limit bites however slowly Ansible starts its forks."""
        self._log.write_text("")
        self._gate.touch()

    def variables(self, quiet=False):
        """Of hosts that are reached through it. `quiet` is the way of Ansible's own manual."""
        config = self._folder / f"ssh_config_{quiet}"
        proxy = shlex.join(["ssh", "-F", str(config), "-q", "-W", "%h:%p", "bastion"])
        config.write_text(
            f"Host bastion\nHostName {ssh_hosts.SWITCH}\n"
            f"Host * !bastion\n{f'ProxyCommand {proxy}' if quiet else 'ProxyJump bastion'}\n"
            f"Host *\n{(self._testbed / 'ssh_config').read_text()}"
        )
        return {"ansible_ssh_common_args": shlex.join(["-F", str(config)]), "ansible_timeout": 120}

    def _write_config(self):
        """It looks keys up slowly, as one does that asks a directory."""
        log, gate, key = map(shlex.quote, map(str, (self._log, self._gate, self._testbed)))
        (self._folder / "keys.sh").write_text(
            f"for _ in $(seq 60); do [ -e {gate} ] && ! grep -q '{DROPPED}' {log} || break\n"
            f"sleep 1; done; sleep 0.3; cat {key}/user_key.pub\n"
        )
        (self._folder / "bastion_config").write_text(
            "AuthorizedKeysFile none\nAuthorizedKeysCommandUser root\nLogLevel VERBOSE\n"
            f'AuthorizedKeysCommand /bin/sh "{self._folder}/keys.sh"\n'
            + (self._testbed / "sshd_config").read_text()
        )

    @contextlib.contextmanager
    def running(self):
        self._write_config()
        script = ssh_hosts.sshd_script(self._testbed, self._folder / "bastion_config")
        own = ["unshare", "--pid", "--mount", "--fork", "--kill-child"]
        with self._log.open("a") as log:
            process = subprocess.Popen([*self._enter, *own, "sh", "-ec", script], stderr=log)
        try:
            wait_until(lambda: "listening" in self._log.read_text())
            yield self
        finally:
            process.kill()
            process.wait()
