"""KV-cache hand-overs on shaped links. `make bench-hand_overs` holds them to the wire's time."""

from pathlib import Path

from support.attribution import named
from support.hand_overs import SMALL_MODEL
from testbed.shaping import LINK_GB_S

TOKENS, REQUESTS = 256, 2
REQUEST_BYTES = TOKENS * 8192


def counted(links, host):
    """The bytes that its second NIC has received and sent."""
    lines = Path(f"/proc/{links.process_in(host)}/net/dev").read_text().splitlines()
    [fields] = (line.split() for line in lines if line.split()[0] == "eth1:")
    return int(fields[1]), int(fields[9])


def test_pages_flow_from_prefill_to_decode_and_a_slow_decode_rail_is_named(bench, links):
    links.slow_receiving("d", "eth1")
    bench.variables |= {"nixlops_engine": "auto", "nixlops_options": {}, "nixlops_suite": "kv"}
    request = {"kv_model": SMALL_MODEL, "kv_tokens": TOKENS, "kv_requests": REQUESTS, "kv_tp": 2}
    before = counted(links, "a")
    bench.fails("full", "--limit=a,b,c,d", kv_decode="c,d", rails=["eth0", "eth1"], **request)
    assert named(bench) == [("rail", "d", "receive", [1])]
    received, sent = (now - then for now, then in zip(counted(links, "a"), before, strict=True))
    assert sent > 2 * REQUESTS * REQUEST_BYTES / 2 and received < sent / 10
    for test in bench.results["tests"]:
        kv = test["kv"]
        assert kv["prefill"] in "ab" and kv["decode"] in "cd"
        assert [leg["decode_device"] for leg in kv["legs"]] == ["eth0", "eth1"]
        # Shaping lets the first 256 kB through at once.
        assert kv["hand_over_ms"] > 0.7 * REQUEST_BYTES / (2 * LINK_GB_S) / 1e6
