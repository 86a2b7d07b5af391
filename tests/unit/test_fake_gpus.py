import contextlib
import json
import random
import re

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.images import fake_gpu_source as source
from ansible_collections.nixlops.bench.plugins.plugin_utils.images.fake_gpu import (
    config,
    offer,
    workloads,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.images.fake_gpu.documents import (
    Field,
    Refused,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.images.fake_gpu.metrics import Metrics
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.fake_gpu import nodes
from ansible_collections.nixlops.bench.plugins.plugin_utils.lab.fake_gpu.options import (
    FakeGpus,
)
from hypothesis import given
from hypothesis import strategies as st
from support.gpu_node import write
from support.plans import settings
from support.runs import ROOT

from nixlops import NixlopsError

GPU = "nvidia.com/gpu"
FILES = {
    "device_type": {
        "DeviceLabels": {"pciid": "0x1234", "name": 'Card\xa0"A"'},
        "MetricLimits": {"power": {"Min": 10, "Max": 110}, "memory": {"Max": 100 << 20}},
    },
    "device_list": {"DeviceLabels": [{"file": f"d{n}", "addr": f"0:{n}"} for n in range(3)]},
    "identity": {
        "DeviceLabelMap": {"file": "dev_file", "pciid": ""},
        "MetricMap": {"power": "lab_power_watts", "frequency": "lab_frequency_mhz"},
        "MetricLabels": {"power": {"location": "gpu"}},
    },
}


def options(**given):
    return FakeGpus.checked(
        settings(**{f"fake_gpu_{name}": value for name, value in given.items()}).variables
    )


def config_file(folder, **given):
    (folder / "config.json").write_text(options(**given).config_text)
    return config.ConfigFile(folder / "config.json")


def workload(*steps, repeat=1, devices=("d0",)):
    profile = [dict(zip(("load", "fluctuation", "seconds"), s, strict=True)) for s in steps]
    document = {"name": "w", "repeat": repeat, "profile": profile, "devices": list(devices)}
    return workloads.read(Field("w", document), devices)


def test_the_three_files_decide_names_labels_and_limits(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_text(json.dumps(content), encoding="utf-16")
    metrics = Metrics(config_file(tmp_path, **{name: f"{tmp_path}/{name}" for name in FILES}), "n")
    metrics.start(1, workload((25, 0, 0)))
    samples = {family.name: family.samples for family in metrics.collect()}
    assert [(sample.labels, sample.value) for sample in samples["lab_power_watts"]] == [
        ({"dev_file": "d0", "pciid": "0x1234", "location": "gpu"}, 35),
        ({"dev_file": "d1", "pciid": "0x1234", "location": "gpu"}, 10),
    ]
    dcgm = [samples[f"DCGM_FI_DEV_{name}"][0].value for name in ("GPU_UTIL", "FB_USED", "FB_FREE")]
    assert dcgm == [25, 25, 75]
    assert samples["DCGM_FI_DEV_GPU_UTIL"][0].labels["model_name"] == 'Card\xa0"A"'
    assert "lab_frequency_mhz" not in samples


def test_load_follows_the_clock_adds_up_and_is_clamped(tmp_path):
    now = [0]
    metrics = Metrics(config_file(tmp_path, **FILES), "n", lambda: now[0])
    metrics.start(1, workload((10, 0, 5), (70, 0, 5), repeat=2))
    metrics.start(2, workload((40, 0, 8)))

    def at(seconds):
        now[0] = seconds
        [family] = (f for f in metrics.collect() if f.name == "DCGM_FI_DEV_GPU_UTIL")
        return family.samples[0].value

    assert list(map(at, (0, 5, 9, 10, 19, 20))) == [50, 100, 70, 10, 70, 0]
    assert workload((5, 0, 1), repeat=0).load(1e9, random.Random(0)) == 5


def test_fluctuation_spans_half_its_width_either_way():
    chance = random.Random(0)
    loads = [workload((50, 20, 9)).load(0, chance) for _ in range(500)]
    assert 40 <= min(loads) < 41 and 59 < max(loads) <= 60


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"count": 0}, "count is 0"),
        ({"count": 4, "device_list": FILES["device_list"]}, "DeviceLabels has 3 device(s)"),
        ({"device_list": {"DeviceLabels": [{"file": "a"}, {}]}}, "DeviceLabels[1].file is missing"),
        ({"device_list": {"DeviceLabels": [{"file": "a"}] * 2}}, "DeviceLabels[1].file is 'a'"),
        ({"device_type": {"MetricLimit": {}}}, "type.MetricLimit is unknown"),
        ({"device_type": {"MetricLimits": {"power": {"Min": 2, "Max": 1}}}}, "power.Max is 1"),
        ({"device_type": "/nowhere"}, "type /nowhere: cannot read"),
        ({"identity": {"MetricMap": {"power": "p"}}}, "DeviceLabelMap keeps no label"),
        ({"identity": {"MetricMap": {"power": "p", "memory": "p"}}}, "MetricMap.memory is 'p'"),
        ({"identity": {"MetricLabels": {"power": {}}}}, "MetricLabels.power is not in"),
        ({"unhealthy": {"a": 2}}, "unhealthy.a[0] is '2'"),
        ({"base_loads": {"first": "1:0:0"}}, "base_loads.first is unknown"),
        ({"workload": "95:10:5"}, "Profile[0].Fluctuation is '10'"),
        ({"workload": "50:5"}, "use load:fluctuation:seconds"),
        ({"workload": 180330}, "in quotes"),
        ({"workload": {"Profile": [{}]}}, "workload.Name is missing"),
        ({"workload": {"Name": "w", "Profile": [{"Seconds": "nan"}]}}, "Seconds is 'nan'"),
        ({"workload": {"Name": "w", "Profile": [{}], "Devices": ["card0"]}}, "has Devices"),
    ],
)
def test_a_mistake_is_refused_by_its_field(given, told):
    with pytest.raises(NixlopsError, match=f"^nixlops_fake_gpu_.*{re.escape(told)}"):
        options(**given)


NAMES = st.sampled_from([*config.FIELDS, *(key for file in FILES.values() for key in file), "all"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner))


@given(st.sampled_from(config.FIELDS), DOCUMENTS)
def test_any_value_is_read_or_refused(name, value):
    given = {**dict.fromkeys(config.FIELDS), "count": 2, name: value}
    with contextlib.suppress(Refused):
        assert config.read({key: Field(key, item) for key, item in given.items()}).catalog.devices


def test_shares_and_health_follow_the_file(tmp_path):
    offered = offer.Offer(config_file(tmp_path, shares=2), "a")
    assert list(offered.health().values()) == [True] * 4
    assert offered.allocate(list(offered.health())[1:])["envs"][0]["value"] == "card0,card1"
    config_file(tmp_path, shares=2, unhealthy={"a": "card1", "b": "all"})
    assert list(offered.health().values()) == [True, True, False, False]


@pytest.mark.parametrize(
    ("vendor", "kind", "resource", "is_real"),
    [
        ("0x10de", "0x030200", "gpu.intel.com/i915", True),
        ("0x10de", "0x040300", GPU, False),
        ("0x8086", "0x030000", GPU, False),
        ("0x8086", "0x030000", "gpu.intel.com/i915", True),
    ],
)
def test_the_plugin_knows_a_real_gpu_on_the_bus(tmp_path, vendor, kind, resource, is_real):
    write(tmp_path / "sys/bus/pci/devices/0000:01:00.0", {"vendor": f"{vendor}\n", "class": kind})
    assert bool(list(offer.real_gpus(resource, tmp_path))) == is_real


@pytest.mark.parametrize(
    ("is_fake", "capacity", "faked", "is_real"),
    [
        (False, {GPU: "8"}, GPU, True),
        (False, {"nvidia.com/mig-1g.5gb": "7"}, None, True),
        (False, {GPU: "0", "nvidia.com/hostdev": "1"}, None, False),
        (True, {GPU: "2"}, GPU, False),
        (True, {GPU: "2"}, None, True),
        (True, {GPU: "2", "amd.com/gpu": "1"}, GPU, True),
    ],
)
def test_the_controller_knows_a_real_gpu_in_a_nodes_status(is_fake, capacity, faked, is_real):
    labels = {"nixlops.bench/fake-gpus": "true"} if is_fake else {}
    node = {"metadata": {"labels": labels}, "status": {"capacity": capacity}}
    assert bool(nodes.real_sign(node, GPU, faked)) == is_real


def test_the_image_has_the_versions_that_the_tests_run_with():
    assert set(source.PACKAGES) <= set((ROOT / "constraints.txt").read_text().split())
