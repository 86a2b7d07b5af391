import contextlib

import pytest
from support.exporter import running
from support.runs import wait_until

UTIL = "DCGM_FI_DEV_GPU_UTIL"


@pytest.fixture(scope="module")
def exporter():
    with running({"count": 8}) as started:
        yield started


def test_a_workload_ends_without_any_scrape(exporter):
    finished = exporter.client("--activity=50:0:0.1,20:0:0.1", "--repeat=2")
    assert (finished.returncode, finished.stdout) == (0, "running on card1\n")


def test_170_workloads_on_8_devices_add_up_and_take_under_100_mb(exporter):
    with contextlib.ExitStack() as connections:
        for number in range(170):
            workload = {"Name": "w", "Profile": [{"Load": 2}], "Devices": [f"card{number % 8}"]}
            connections.enter_context(exporter.send(workload))
        wait_until(lambda: exporter.values("nixlops_fake_gpu_workloads") == [170])
        assert exporter.values(UTIL) == [44] * 2 + [42] * 6
        [resident] = exporter.values("process_resident_memory_bytes")
        print(f"resident: {resident / 1e6:.0f} MB")
        assert resident < 100e6
    wait_until(lambda: exporter.values(UTIL) == [0] * 8)


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        (b"{", "workload is not valid JSON"),
        (b"\xff\xfe\xfd", "workload is not valid JSON"),
        (b"[" * 20000, "workload is not valid JSON"),
        (b" " * 40000, "one line of up to"),
        ({"Name": "w", "Profile": [{}], "Devices": ["card8"]}, "workload.Devices[0] is 'card8'"),
        ({"Name": "w", "Profile": [{}]}, "workload.Devices is empty"),
    ],
    ids=range(6),
)
def test_a_malformed_workload_is_refused_and_the_exporter_serves_on(exporter, sent, told):
    with exporter.send(sent) as connection:
        answer = connection.makefile().readline()
    assert answer.startswith("1 ") and told in answer
    assert exporter.values(UTIL) == [0] * 8


def test_a_container_cannot_name_a_device_of_another(exporter):
    finished = exporter.client('--json={"Name": "w", "Profile": [{}], "devices": ["card0"]}')
    assert finished.returncode == 1 and "this container has card1" in finished.stderr


def test_a_malformed_config_leaves_the_last_one_in_effect_until_it_is_mended():
    with running({"count": 2}) as exporter:
        exporter.configure({"count": 3, "identity": {"MetricMap": {"power": "no name"}}})
        wait_until(lambda: exporter.values("nixlops_fake_gpu_config_refused") == [1])
        assert exporter.values(UTIL) == [0, 0]
        wait_until(lambda: "config.identity.MetricMap.power" in exporter.log.read_text())
        odd = {"Name": "base", "Profile": [{"Load": 30}]}
        exporter.configure({"count": 3, "base_loads": {"odd": odd}})
        wait_until(lambda: exporter.values("nixlops_fake_gpu_config_refused") == [0])
        assert exporter.values(UTIL) == [0, 30, 0]
