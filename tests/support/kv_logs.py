"""What the probe's ranks leave of a hand-over over RDMA, with made-up times."""

import json

from ansible_collections.nixlops.bench.plugins.module_utils.contract import kv
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import hand_over

from .stored_runs import protocol_table


def _times(test, gb_s, fragments):
    traffic, options = test.case["effective"]["kv"], test.case["effective"]
    rates = [gb_s(*map(test.rail_of, ranks.values())) * 1e9 for ranks in hand_over.ranks_of(test)]
    size, waves = kv.page_count(traffic) * kv.legs(traffic)[0].length, 20
    legs = [fragments * size / rate for rate in rates]
    controls = [kv.control_bytes(traffic) / rate for rate in rates]
    timings = {"requests": [max(legs)] * waves, "waves": [max(legs)] * waves, "legs": legs}
    timings |= {"posting": [max(legs) / 10] * waves, "control_legs": controls}
    block = options["max_block_size"]
    row = {"block_size": block, "batch_size": 1, "bandwidth_gb_s": block / max(controls) / 1e9}
    return [{"probe": "kv", **timings}, {"probe": "row", **row}]


def ranks_of(test, protocol, gb_s=lambda *rails: 47.5, fragments=1.02):
    """`protocol` takes an initiator's rail, and `gb_s` a leg's two rails."""
    options = test.case["effective"]
    for rank, role in enumerate(test.case["roles"]):
        events = [{"probe": "start", "role": role, "rank": rank, "options": options}]
        lines = list(map(json.dumps, events + ([] if rank else _times(test, gb_s, fragments))))
        if role == "initiator":
            lines += protocol_table(options, protocol(test.rail_of(rank)))
        data = "\n".join([*lines, ""]).encode()
        record = {"command": ["probe"], "env": {}, "exit_code": 0, "truncated": False}
        yield data, record | {"bytes": {"stdout": len(data)}, "seconds": 1.0, "runtime": "direct"}
