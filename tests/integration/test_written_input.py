"""The same inventory, written as people write it, gives the same plan."""

import json
import socket
import sys

import pytest
from support.runs import ENGINE, NIXLBENCH, local_nodes

HOSTS = ["GPU-01.Example.com", "n" * 70]
SHARED = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
TYPED = {
    "nixlops_suite": [{"op_type": "READ", "max_block_size": 8192, "check_consistency": True}],
    "nixlops_pairs": "ring",
    "nixlops_test_timeout": 90,
    "nixlops_judge_fleet": False,
    "nixlops_slow_percent": 70,
}
AS_TEXT = {
    "nixlops_suite": "[{op_type: read, max_block_size: '8 KiB', check_consistency: 'Yes'}]",
    "nixlops_pairs": " Ring",
    "nixlops_test_timeout": "90",
    "nixlops_judge_fleet": "no",
    "nixlops_slow_percent": "70",
}


def write_ini(path, variables, **how):
    lines = ["[nixl_nodes]", *HOSTS, "", "[nixl_nodes:vars]"]
    lines += [f"{name} = {json.dumps(value)}" for name, value in variables.items()]
    path.parent.mkdir()
    path.write_text("\n".join(lines), **how)
    return path


def planned(bench, *arguments):
    bench.passes("preflight", *arguments)
    plan, run = (json.loads((bench.latest / f"{n}.json").read_text()) for n in ("plan", "run"))
    return plan["cases"], plan["pairs"], run["nodes"], run["settings"], run["criteria"]


def test_text_from_ini_files_and_the_command_line_counts_as_typed_values(standin, tmp_path):
    standin.inventory = {"nixl_nodes": {"hosts": dict.fromkeys(HOSTS), "vars": SHARED | TYPED}}
    expected = planned(standin)
    assert expected[0][0]["options"]["max_block_size"] == 8192

    standin.inventory = write_ini(tmp_path / "from windows/hosts", SHARED | AS_TEXT, newline="\r\n")
    assert planned(standin) == expected

    standin.inventory = write_ini(tmp_path / "plain/hosts.ini", SHARED)
    assert planned(standin, *(f'-e{name}="{text}"' for name, text in AS_TEXT.items())) == expected


@pytest.mark.parametrize("engine", dict.fromkeys(["probe", ENGINE]))
def test_ipv6_addresses_odd_names_and_folders_with_spaces(bench, tmp_path, engine):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this kernel has no IPv6")
    bench.inventory = local_nodes(*HOSTS, nixlops_address="::1")
    bench.latest = tmp_path / "my results/latest"
    own = {"nixlbench_path": NIXLBENCH} if engine == "nixlbench" else {}
    bench.passes(output_dir=bench.latest.parent, suite=[{}], engine=engine, **own)
    assert bench.statuses == {tuple(HOSTS): "pass", tuple(reversed(HOSTS)): "pass"}
    records = [path.read_text() for path in bench.latest.glob("logs/*/attempt1/rank1.json")]
    assert ["::1" in record for record in records] == [True, True]
