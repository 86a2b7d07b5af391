"""The two commands that repeat a test without nixlops, and what it takes to run them."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ....module_utils import network
from ....module_utils.contract import kv, workload
from ....module_utils.contract.masking import MASK, SECRET_FLAGS
from ....module_utils.contract.schedule import Plan, Test
from ....module_utils.facts.node import executable
from ....module_utils.logs.protocols import PROTO_INFO
from ....module_utils.probe.install import entry_name, packages
from ...model.results import TestResult
from ...model.text import listed, show_rate
from ...plan.planner import probe_wheel
from ...results.hand_over import ranks_of
from ...store.files import read_json
from ...store.folder import RunFolder
from .strangers import Strangers

SCRIPT = "reproduce.py"
_PORT, _ETCD_PORT = 12345, 23790  # nixlbench's default, and one that no cluster's own etcd has
_SECONDS_TO_START_BOTH = 300
_CONTROL_ITERATIONS = 8
_PLACEHOLDER = re.compile(r"<(hidden|secret) ")
_POD_ADDRESS = '"${ADDRESS:?set it to the address of the first pod}"'


def _flags(options: Mapping[str, Any]) -> list[str]:
    """After a space, nixlbench would take any boolean as true."""
    texts = {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in options.items()}
    return [shlex.quote(f"--{name}={text}") for name, text in texts.items()]


def _path(written: str) -> str:
    return f'"$HOME"{shlex.quote(written[1:])}' if written[:2] == "~/" else shlex.quote(written)


@dataclass(frozen=True)
class _End:
    role: str
    node: str
    rank: int
    record: dict[str, Any]
    inspection: Any

    @property
    def facts(self) -> Any:
        return self.inspection["facts"]


class Commands:
    def __init__(
        self, run: RunFolder, plan: Plan, test: Test, result: TestResult, strangers: Strangers
    ) -> None:
        self._run, self._plan, self._test, self._result = run, plan, test, result
        self._strangers, self._options = strangers, test.case["effective"]
        legs = result.kv.legs if result.kv else []
        # Of a hand-over, the slowest pair of ranks.
        slowest = max(range(len(legs)), key=lambda number: legs[number].control_ms, default=0)
        self._leg = legs[slowest] if legs else None
        ranks = list(ranks_of(test))[slowest]
        folder = run.attempt_dir(result.id, result.attempt)
        self._ends = [
            _End(role, node, rank, read_json(folder / f"rank{rank}.json"), run.inspection(node))
            for (role, rank), node in zip(ranks.items(), test.nodes, strict=True)
        ]
        self.uses_script = plan["engine"] == "probe"
        has_asio = all("asio_port" in end.facts["nixlbench"]["flags"] for end in self._ends)
        self._needs_etcd = not (self.uses_script or (has_asio and len(test.case["roles"]) == 2))
        self._left_out: list[str] = []

    def _point(self) -> tuple[int, int]:
        """The block and batch size that were judged, or at which the test broke off."""
        result = self._result
        if result.kv:
            return kv.control_bytes(self._options["kv"]), 1
        if result.speed:
            return result.speed.block_size, result.speed.batch_size
        points = workload.sweep_points(self._options)
        return points[min(len(result.rows), len(points) - 1)]

    def _meeting(self) -> tuple[str, int]:
        """The initiator's address, quoted; and the port that was open in the run, if one was."""
        first = self._ends[0]
        flags = dict(word.partition("=")[::2] for word in first.record["command"])
        request = first.record.get("request", {})
        address = request.get("address") or flags.get("--asio_address") or first.facts["address"]
        port = request.get("port") or flags.get("--asio_port") or _PORT
        return _POD_ADDRESS if self._run.cluster else shlex.quote(str(address)), int(port)

    def _etcd_url(self) -> str:
        if self._run.cluster:
            return f"http://{_POD_ADDRESS}:{_ETCD_PORT}"
        address = self._ends[0].facts["address"]
        return shlex.quote(f"http://{network.host_port(address, _ETCD_PORT)}")

    def _shown(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        def is_fit(name: str, text: str) -> bool:
            is_secret = name in SECRET_FLAGS or text == MASK or _PLACEHOLDER.match(text)
            return not is_secret and self._strangers.remove(text) == text

        fit = {n: v for n, v in settings.items() if not isinstance(v, str) or is_fit(n, v)}
        self._left_out += [name for name in settings if name not in fit]
        return fit

    def _nixlbench(self) -> list[str]:
        (block, batch), (address, port) = self._point(), self._meeting()
        options = self._shown(self._test.case["options"])
        options |= {"start_block_size": block, "max_block_size": block}
        options |= {"start_batch_size": batch, "max_batch_size": batch}
        if self._needs_etcd:
            return [*_flags(options), f"--etcd_endpoints={self._etcd_url()}"]
        options |= {"runtime_type": "ASIO", "asio_port": port}
        return [*_flags(options), f"--asio_address={address}"]

    def _script(self, end: _End) -> list[str]:
        options, (block, batch), (address, port) = self._options, self._point(), self._meeting()
        counts = [workload.iterations(options, flag, block) for flag in ("num_iter", "warmup_iter")]
        iterations, warm_up = (_CONTROL_ITERATIONS, 1) if self._result.kv else counts
        chosen = {"port": port, "operation": options["op_type"], "block-size": block}
        chosen |= {"batch-size": batch, "iterations": iterations, "warm-up": warm_up}
        switches = ["--progress-thread"] * options["enable_pt"]
        if options[f"{end.role}_seg_type"] == "VRAM":
            chosen["gpu"] = end.record.get("request", {}).get("gpu", 0)
            switches += ["--fabric"] * options.get("enable_vmm", False)
        if options["device_list"] != "all":
            chosen["devices"] = options["device_list"]
        source = "-" if self._image_of_engine(end) else SCRIPT
        return [source, end.role, f"--address={address}", *_flags(chosen), *switches]

    def _wheel_folder(self, end: _End) -> str | None:
        facts = end.facts
        if not self.uses_script or facts["probe"]["wheel"]:
            return None
        wheel = (probe_wheel(facts), end.inspection["probe_version"])
        entry = entry_name(facts["probe"]["version"], *wheel, facts["architecture"])
        # In a stored run, the name may lack its last part.
        cached = facts["cached"].get(entry) or facts["cached"].get(entry.rpartition("+")[0])
        return self._run.state(end.node).get("probe_packages") or cached

    def _variables(self, end: _End) -> list[str]:
        recorded = self._result.ranks[end.rank].env
        own = {n: v for n, v in recorded.items() if n not in PROTO_INFO and "_ETCD_" not in n}
        ahead: dict[str, list[str]] = {}
        if folder := self._wheel_folder(end):
            ahead["PYTHONPATH"] = [folder]
        if prefix := end.inspection["environment"]["install_dir"]:
            names = (f"lib/{end.facts['architecture']}-linux-gnu", "lib64", "lib")
            below = (*names, *(f"{name}/plugins" for name in names))
            ahead["LD_LIBRARY_PATH"] = [f"{prefix}/{name}" for name in below]
        quoted = {name: shlex.quote(value) for name, value in self._shown(own).items()}
        for name, folders in ahead.items():
            if self._strangers.are_named_in(folders[0]):
                self._left_out.append(name)
            else:
                inherited = "" if self._image_of_engine(end) else f'"${{{name}:+:${name}}}"'
                behind = f":{quoted[name]}" if name in quoted else inherited
                quoted[name] = ":".join(map(_path, folders)) + behind
        return [f"{shlex.quote(name)}={value}" for name, value in quoted.items()]

    def _image(self, end: _End) -> str | None:
        image = self._run.image
        return image and image["architectures"].get(end.facts["architecture"], image["reference"])

    def _image_of_engine(self, end: _End) -> str | None:
        """Where Docker can start it as the run did."""
        image = self._image(end)
        is_plain = (
            image and self._run.docker_host(end.node) and not self._strangers.are_named_in(image)
        )
        return image if is_plain else None

    def _docker(self, end: _End, image: str) -> list[str]:
        words = ["docker run --rm -i --network host --shm-size 1g"]
        if end.facts["gpus"]["devices"]:
            words.append("--gpus all")
        if end.facts["stack"]["ports"]:
            words.append("--device /dev/infiniband --cap-add IPC_LOCK --ulimit memlock=-1")
        return [*words, "--entrypoint env", shlex.quote(image)]

    def _cpus(self, end: _End) -> str | None:
        number = self._test.rail_of(end.rank)
        [node] = (node for node in self._plan["nodes"] if node["name"] == end.node)
        return None if number is None else node["rails"][number]["cpus"]

    def _command(self, end: _End) -> str:
        image, program = self._image_of_engine(end), executable(end.facts, self._plan["engine"])
        program = program.rpartition("/")[2] if self._strangers.are_named_in(program) else program
        words = [*(self._docker(end, image) if image else ["env"]), *self._variables(end)]
        # Left alone, a target would spin for ever.
        seconds = self._test.case["timeout"] + _SECONDS_TO_START_BOTH
        words += [f"timeout --foreground {seconds}"]
        words += [f"taskset -c {shlex.quote(cpus)}"] if (cpus := self._cpus(end)) else []
        words += [shlex.quote(program)]
        words += self._script(end) if self.uses_script else self._nixlbench()
        words += [f"< {SCRIPT}"] if image and self.uses_script else []
        count = 1 if self.uses_script else self._test.case["roles"].count(end.role)
        line = " ".join(words)
        return line if count == 1 else f"for rank in $(seq {count}); do {line} & done; wait"

    def _preparation(self) -> Iterator[str]:
        first = self._ends[0]
        images = [self._image(end) for end in self._ends if not self._image_of_engine(end)]
        if named := listed(self._strangers.remove_known(image) for image in images if image):
            yield f"Run each in a container with the node's GPUs and NICs, of the image {named}."
        if self._run.cluster:
            yield f"In both pods, set ADDRESS to the address of the pod on {first.node}."
        if self.uses_script:
            yield f"Copy {SCRIPT} from this archive to both ends, and run from its folder."
            yield "It needs only NIXL's wheel and numpy, and for a GPU CUDA's runtime library."
        if any(map(self._wheel_folder, self._ends)):
            needed = packages(probe_wheel(first.facts), first.inspection["probe_version"])
            yield f"If PYTHONPATH no longer has them: pip install --no-deps {shlex.join(needed)}"
        if self._needs_etcd:
            url, peers = self._etcd_url(), f"http://localhost:{_ETCD_PORT + 1}"
            yield f"Here nixlbench needs an etcd, and a new one for each try. On {first.node}:"
            yield ""
            yield (
                f'    etcd --data-dir="$(mktemp -d)" --listen-client-urls={url} '
                f"--advertise-client-urls={url} --listen-peer-urls={peers}"
            )
            yield ""

    def _remarks(self) -> Iterator[str]:
        yield f"The figure appears on {self._ends[0].node}."
        if not (self.uses_script or self._needs_etcd):
            yield "nixlbench's second process may abort after the table, which does no harm."
        if self._result.kv:
            yield "These move what one rank of the hand-over gets from another, in one piece."
        if self._leg:
            rate = show_rate(self._point()[0] / self._leg.control_ms / 1e6)
            yield f"They are of the slowest two ranks, which read {rate} GB/s for it in the run."
        if self._left_out:
            yield f"Left out, since they are secret or name others: {listed(self._left_out, 99)}."

    def lines(self) -> Iterator[str]:
        first, second = self._ends
        when = "once the first says `Registered as`" if self._needs_etcd else "2 to 10 s later"
        yield from self._preparation()
        yield from (f"First, on {first.node}:", "", f"    {self._command(first)}", "")
        then = f"Then, on {second.node}{'' if self.uses_script else f', {when}'}:"
        yield from (then, "", f"    {self._command(second)}", "")
        yield from self._remarks()
