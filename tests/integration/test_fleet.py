"""Real workers and a real etcd, with an engine that moves nothing."""

from support import fleet


def test_etcds_load_for_a_test_does_not_grow_with_the_nodes(tmp_path_factory):
    (few, of_few), (many, of_many) = (
        fleet.simulate(tmp_path_factory.mktemp("fleet"), size) for size in (6, 30)
    )
    assert (few, many) == (48, 240)
    assert of_many["requests"] / many < 1.2 * of_few["requests"] / few
    # The slack is for the renewals of leases, of which a busy machine has more.
    assert of_many["bytes"] / many < 1.2 * of_few["bytes"] / few + 200 * of_many["renewals"] / many
