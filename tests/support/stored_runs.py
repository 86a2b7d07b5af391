"""Write run folders with made-up figures, in the form in which workers and nixlbench leave them."""

import json
from dataclasses import asdict
from itertools import chain

from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule, workload
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import resume
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import next_wave
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.stage import Stage
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.offer import PROBE_FLAGS
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.flags import DEFAULTS
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json

from . import plans

HEADER = (
    "Block Size (B)      Batch Size     B/W (GB/Sec)   Avg Lat. (us)  Avg Prep (us)  "
    "P99 Prep (us)  Avg Post (us)  P99 Post (us)  Avg Tx (us)    P99 Tx (us)"
)
_SHOWN = [*PROBE_FLAGS, "scheme", "mode", "num_threads", "num_initiator_dev", "num_target_dev"]
STAMP = 1757492049.543052
RDMA = "zero-copy | rc_mlx5/mlx5_0:1 50% on path0 and 50% on path1"


def node(name, nics=2, gpus=0, kernel="6.8.0", firmware="28.43", interfaces=None, **fabric):
    """A node with nixlbench and active ports of 400 Gbit/s."""
    inspection = plans.node(name, plans.CURRENT, gpus)
    port = {"state": "ACTIVE", "rate_gbit_s": 400, "firmware": firmware}
    inspection["facts"]["stack"] = {
        "kernel": kernel,
        "gpu_details": [],
        "ports": [{**port, "name": f"mlx5_{n}:1", "device": f"mlx5_{n}"} for n in range(nics)],
        "interfaces": interfaces or {"lo": None, "eth0": 100},
        "topology": {"links": {}, "affinity": {}},
    }
    return inspection | {"fabric": plans.fabric(**{"rails": "none", **fabric})}


def nodes(names, **traits):
    return {name: node(name, **traits) for name in names}


def protocol_table(options, protocol, stamp=STAMP):
    memory = "cuda/GPU0" if options["initiator_seg_type"] == "VRAM" else "host memory"
    title = {
        "WRITE": f"write by ucp_put*(multi) from {memory} to host",
        "READ": f"read by ucp_get*(multi) into {memory} from host",
    }[options["op_type"]]
    cells = [f"ucp_context_0 inter-node cfg#1 | remote memory {title}"]
    cells += ["0..2K | short | rc_mlx5/mlx5_9:1", f"2049..inf | {protocol}"]
    return [f"[{stamp:.6f}] [host:627036:0]   | {row} |" for row in cells]


def opening(role, host):
    rank = int(role == "target")
    return [
        "Connecting to ETCD at http://etcd:2379",
        f"ETCD Runtime: Registered as rank {rank} item {rank + 1} of 2",
        f"Init nixl worker, dev all rank {rank}, type {role}, hostname {host}",
        "All processes are ready to proceed",
    ]


def target_log(host, *more):
    return "\n".join([*opening("target", host), *more]) + "\n"


def initiator_log(host, gb_s, protocol=None, post_share=0.01, stamp=STAMP, **options):
    options = DEFAULTS | {"start_block_size": 32 << 20} | options
    shown = [*_SHOWN, *(name for name in options if options[name] != DEFAULTS[name])]
    lines = [*opening("initiator", host), "NIXLBench Configuration"]
    lines += [f"{f'Label (--{name}=N)':60}: {options[name]}" for name in dict.fromkeys(shown)]
    lines += [HEADER, "-" * 160, *(protocol_table(options, protocol, stamp) if protocol else [])]
    for block, batch in workload.sweep_points(options):
        latency = block / gb_s / 1e3
        times = [latency, 9, 9, *[latency * post_share] * 2, *[latency * (1 - post_share)] * 2]
        lines.append(f"{block:<20}{batch:<15}{gb_s:<15.6f}" + "".join(f"{t:<15.1f}" for t in times))
    return "\n".join(lines) + "\n"


def ranks_of(
    test, gb_s=47.5, protocol=RDMA, traffic=None, env=None, said=("", ""), exit_codes=(0, 0)
):
    """The output and the record of each rank."""
    options = test.case["options"]
    first = initiator_log(test.initiator, gb_s, protocol, stamp=STAMP + test.number, **options)
    logs = [first, target_log(test.target)]
    command = ["/bin/nixlbench", *(f"--{name}={value}" for name, value in options.items())]
    for rank, log in enumerate(logs):
        data = (log + said[rank]).encode()
        record = {"command": [*command, f"--benchmark_group=g-{test.label}"], "env": env or {}}
        record |= {
            "exit_code": exit_codes[rank],
            "truncated": False,
            "bytes": {"stdout": len(data)},
        }
        yield data, record | {"traffic": traffic or {}, "seconds": 1.0, "runtime": "etcd"}


def _store_test(run, test, **outcome):
    folder = run.attempt_dir(test.id, 1)
    folder.mkdir(parents=True)
    for rank, (data, record) in enumerate(ranks_of(test, **outcome)):
        (folder / f"rank{rank}.stdout").write_bytes(data)
        (folder / f"rank{rank}.json").write_text(json.dumps(record))


def store(folder, inspections, outcome=lambda test: {}, resumes=None, **given):
    """`outcome` gives the arguments of `ranks_of` for each test, flow and retest."""
    names = list(inspections)
    run = plans.new_run(folder.parent, folder.name, names)
    run.enter(Stage.TESTING)
    run.update_info(criteria=asdict(plans.settings(**given).criteria))
    for name, inspection in inspections.items():
        write_json(run.node_dir(name) / "inspection.json", inspection)
    plan = plans.plan_for(inspections, **given)
    if resumes:
        resume.take_over(resumes, run, plan)
    write_json(folder / "plan.json", plan)
    while True:
        present = run.wave_plan or plan
        for test in chain(schedule.all_tests(present), *schedule.load_rounds(present)):
            if not (test.skip or test.is_kept):
                _store_test(run, test, **outcome(test))
        if not (wave := next_wave(run, set(names))):
            return folder
        write_json(run.retests_file, [*run.waves, wave])


def slow_sender(name, gb_s=20):
    def outcome(test):
        sender = test.target if test.case["options"]["op_type"] == "READ" else test.initiator
        return {"gb_s": gb_s} if sender == name else {}

    return outcome
