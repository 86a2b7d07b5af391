import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract.masking import Secrets
from support.plans import settings

from nixlops import NixlopsError


def options_of(**options):
    return settings(suite=[options]).tests.entries[0].options


@pytest.mark.parametrize(
    ("written", "size"),
    [
        ("64MiB", 64 << 20),
        (" 64 mib ", 64 << 20),
        ("64Mi", 64 << 20),
        ("1.5GiB", 3 << 29),
        ("80MB", 80_000_000),
        ("80,000,000", 80_000_000),
        ("80_000_000", 80_000_000),
        ("08192", 8192),
        (8192, 8192),
        (8192.0, 8192),
    ],
)
def test_sizes(written, size):
    assert options_of(max_block_size=written)["max_block_size"] == size


@pytest.mark.parametrize("written", ["64M", "1,5MiB", "-1", "1.5", "big", True, None, "1e6", "٤"])
def test_an_ambiguous_or_senseless_size_is_refused(written):
    with pytest.raises(NixlopsError, match="max_block_size is"):
        options_of(max_block_size=written)


def test_letter_case_and_spelling_are_normalised():
    written = {"--Op-Type": "read", "backend": "MOONCAKE", "scheme": "TP", "enable_pt": "Yes"}
    expected = {"op_type": "READ", "backend": "Mooncake", "scheme": "tp", "enable_pt": True}
    assert expected.items() <= options_of(**written).items()


def test_strings_from_the_command_line_are_read_as_structures():
    given = settings(
        suite='[{"op_type": "READ"}]',
        options="{num_iter: '7'}",
        pairs="[[a, 2], [a, 2]]",
        env='{"UCX_A": 1, "UCX_B": true}',
        port_range="30000-30100",
        engine="Probe",
        gpus="8",
    )
    assert given.tests.entries[0].options["num_iter"] == 7
    assert (given.tests.pairs, given.tests.env) == ([["a", "2"]], {"UCX_A": "1", "UCX_B": "1"})
    assert (given.network.port_range, given.engine.name, given.preflight.gpus) == (
        [30000, 30100],
        "probe",
        8,
    )


def test_options_override_a_built_in_suite_and_a_listed_test_overrides_options():
    [built_in] = settings(options={"op_type": "READ", "target_seg_type": "DRAM"}).tests.entries
    [listed] = settings(options={"op_type": "READ"}, suite=[{"op_type": "WRITE"}]).tests.entries
    assert (built_in.options["op_type"], listed.options["op_type"]) == ("READ", "WRITE")


@pytest.mark.parametrize(("given", "block"), [("max", 4 << 20), ("start", 128 << 20)])
def test_quick_takes_its_one_block_size_from_either_end_of_the_sweep(given, block):
    options = settings(options={f"{given}_block_size": block}).tests.entries[0].options
    assert options["start_block_size"] == options["max_block_size"] == block


def test_the_buffer_fits_the_sweep_unless_it_is_given():
    options = options_of(max_block_size="1MiB", max_batch_size=4, num_threads=3, pipeline_depth=2)
    assert options["total_buffer_size"] == 24 << 20
    assert options_of(total_buffer_size="1GiB")["total_buffer_size"] == 1 << 30


def test_a_config_file_is_checked_and_loses_to_options(tmp_path):
    path = tmp_path / "bench.toml"
    path.write_bytes(b'\xef\xbb\xbfop_type = "read"\r\nnum_iter = 5\r\n')
    options = options_of(config_file=str(path), num_iter=6)
    assert (options["op_type"], options["num_iter"]) == ("READ", 6)
    assert "config_file" not in options


@pytest.mark.parametrize(
    ("written", "endpoints"),
    [
        ("etcd", ["http://etcd:2379"]),
        ("a:1, b:2", ["http://a:1", "http://b:2"]),
        (["https://[::1]:4/"], ["https://[::1]:4"]),
    ],
)
def test_etcd_endpoints(written, endpoints):
    assert settings(etcd_endpoint=written).etcd.endpoints == endpoints


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"op_type": "reed"}, "op_type is 'reed'; use one of READ, WRITE"),
        ({"scheme": "ring"}, "scheme is 'ring'"),
        ({"start_block_size": 8192, "max_block_size": 4096}, "sweep is empty: start_block_size"),
        ({"start_batch_size": 2}, "sweep is empty: start_batch_size"),
        ({"start_block_size": 0}, "start_block_size must be at least 1"),
        ({"num_iter": 0}, "num_iter is 0"),
        ({"num_threads": 0}, "num_threads is 0"),
        ({"total_buffer_size": "8MiB"}, r"total_buffer_size \(8 MiB\) is too small"),
        ({"total_buffer_size": "64MiB", "pipeline_depth": 2}, "too small"),
        ({"total_buffer_size": "1GiB", "num_threads": 3}, "multiple of num_threads"),
        ({"num_target_dev": 2}, "pairwise needs"),
        ({"num_target_dev": 2, "scheme": "onetomany"}, "needs mode MG"),
        ({"num_target_dev": 2, "scheme": "manytoone", "mode": "MG"}, "needs num_target_dev 1"),
        ({"device_list": ["a", "b"]}, "as many entries"),
        ({"device_list": "a", "scheme": "tp"}, "ignores device_list"),
        ({"backend": "POSIX", "num_files": 2}, "multiple of num_files"),
        ({"backend": "POSIX", "filenames": "a,b"}, "filenames must have"),
        ({"prepared_xfer": True, "reregister_mem": True}, "exclude each other"),
        ({"worker_type": "nvshmem"}, "needs VRAM"),
        ({"etcd_endpoints": "x"}, "set nixlops_etcd_endpoint instead"),
        ({"op_type": "READ", "op-type": "WRITE"}, "given twice"),
        ({"config_file": "absent.toml"}, "cannot read config_file"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, message):
    with pytest.raises(NixlopsError, match=f"test 1 of nixlops_suite: .*{message}"):
        options_of(**options)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"suite": "fast"}, "use one of quick, ci, sweep"),
        ({"suite": []}, "lists no tests"),
        ({"suite": ["UCX"]}, "must be a mapping"),
        ({"suite": "[{"}, "not valid JSON or YAML"),
        ({"engine": None}, "nixlops_engine has no value"),
        ({"engine": ["probe"]}, "nixlops_engine must be a single value"),
        ({"launcher": "podman"}, "use one of host, docker, kubernetes"),
        ({"pairs": ["a", "b"]}, "must list"),
        ({"env": {"A B": 1}}, "not the name of a variable"),
        ({"port_range": "9-3"}, "use a range"),
        ({"test_timeout": 0}, "whole number from 1"),
        ({"etcd_endpoint": "ftp://a"}, "use http://host:port"),
        ({"etcd_endpoint": "http://a,https://b"}, "mixes"),
        ({"etcd_endpoint": "a:1", "etcd_ca_file": "ca"}, "not an https"),
    ],
)
def test_bad_variables_are_refused_with_their_cause(given, message):
    with pytest.raises(NixlopsError, match=message):
        settings(**given)


def test_secrets_become_placeholders_that_only_the_worker_resolves():
    env = {"HF_TOKEN": "hunter2!", "https_proxy": "http://me:hunter3@proxy", "UCX_IB_PKEY": "0x81"}
    given = settings(options={"obj_secret_key": "hunter4"}, env=env)
    assert "hunter" not in repr((given.tests.entries, given.tests.env, given.run_wide))
    assert given.tests.env["UCX_IB_PKEY"] == "0x81"
    secrets = Secrets(given.tests.secrets)
    assert secrets.reveal(given.tests.env) == env
    assert secrets.reveal(given.tests.entries[0].options)["obj_secret_key"] == "hunter4"


def test_output_is_masked_and_a_short_secret_does_not_garble_the_table():
    secrets = Secrets({"a": "hunter2!", "b": "40"})
    output = "S3 key (--obj_secret_key=key)   : 40\nsent hunter2!\n4096 1 0.5\n"
    masked = "S3 key (--obj_secret_key=key)   : ********\nsent ********\n4096 1 0.5\n"
    assert secrets.mask(output) == masked
