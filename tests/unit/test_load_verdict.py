"""What the verdict makes of flows under load that are not simply fast or slow."""

from dataclasses import dataclass

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.results.flows import LATE, NOT_HELD
from support.fat_tree import FatTree
from support.simulation import BLOCK

import nixlops


@dataclass
class Upset(FatTree):
    """`upset` changes each flow."""

    upset: object = None

    def _result(self, planned, share):
        test = super()._result(planned, share)
        if planned.pattern:
            self.upset(test)
        return test


def judged(upset, pattern="bisection", size=12):
    return Upset(size, size // 2, is_hashed=False, noise=0, patterns=(pattern,), upset=upset).run()


def set_share(flow, share):
    flow.rows = [nixlops.Row(BLOCK, 1, 50 * share)]


@pytest.mark.parametrize("status", ["failed", "timeout"])
def test_one_flow_that_fails_or_hangs_is_no_pass_though_the_total_is_fine(status):
    def upset(flow):
        if flow.id.startswith("bisection1+"):
            flow.status, flow.rows, flow.reasons = status, [], ["it broke"]

    results = judged(upset)
    [finding] = results.findings
    assert (results.status, results.bad_nodes, finding.kind) == ("fail", [], "inconclusive")
    assert finding.message.endswith("it broke") and results.load["bisection"].share > 0.9


@pytest.mark.parametrize("note", [LATE, NOT_HELD])
def test_flows_that_did_not_run_together_prove_nothing(note):
    results = judged(lambda flow: flow.notes.append(note))
    assert (results.status, results.load["bisection"].status) == ("error", "not judged")
    assert results.findings[0].message == "not judged: bisection had too many flows out of step"


def test_a_late_flow_and_a_round_with_many_are_left_out():
    def upset(flow):
        is_late = flow.initiator == "n0" or (flow.round == 1 and flow.initiator == "n1")
        flow.notes += [LATE] * is_late
        set_share(flow, 1 if is_late or flow.round == 1 else 0.5)

    assert judged(upset).load["bisection"].share == pytest.approx(0.5)


def test_a_port_that_is_slow_only_in_both_directions_at_once_is_named():
    results = judged(lambda flow: flow.initiator == "n3" and set_share(flow, 0.4), "duplex")
    assert [(f.kind, f.nodes, f.side) for f in results.findings] == [("node", ["n3"], "send")]
    assert (results.status, results.bad_nodes) == ("fail", [])


def test_incast_has_the_sum_and_the_slowest_sender():
    load = judged(lambda _: None, "incast").load["incast"]
    assert (load.status, load.share) == ("pass", pytest.approx(0.95))
    assert load.slowest_sender == pytest.approx(0.95)


def test_incast_fails_if_its_senders_starve_though_the_sum_is_fine():
    def upset(flow):
        is_next = (int(flow.initiator[1:]) - int(flow.target[1:])) % 4 == 1
        set_share(flow, 0.03 if is_next else 0.45)

    results = judged(upset, "incast")
    assert results.load["incast"].share == pytest.approx(0.93)
    [finding] = results.findings
    assert (finding.kind, finding.message) == (
        "cluster",
        "in incast, a NIC's slowest sender typically got 9% of its part",
    )
