"""Containers that list their GPUs, with a stand-in for `ctr`."""

import os

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit.verify import Verifier

UUID = "GPU-5c9d1f0e-0000-4000-8000-000000000001"
LISTS = f"echo 'GPU 0: NVIDIA H100 (UUID: {UUID})'"
SILENT = "exit 0"


@pytest.mark.parametrize(
    ("answers", "uuids", "error"),
    [
        ([LISTS], [UUID], None),
        ([SILENT, SILENT, LISTS], [UUID], None),
        ([SILENT] * 3, [], None),
        (["echo No devices found."], [], None),
        (["exit 6"], [], "exit code 6"),
    ],
)
def test_only_a_container_whose_output_is_lost_is_tried_again(tmp_path, answers, uuids, error):
    runs, ctr = tmp_path / "runs", tmp_path / "ctr"
    cases = "".join(f"{number}) {answer};;\n" for number, answer in enumerate(answers, 1))
    ctr.write_text(
        '#!/bin/sh\n[ "$3" = run ] || { echo ubuntu; exit; }\n'
        f'echo >> "{runs}"\ncase $(wc -l < "{runs}") in\n{cases}esac\n'
    )
    ctr.chmod(0o755)
    machine = Machine({"PATH": f"{tmp_path}:{os.defpath}"}, tmp_path)
    [trial] = Verifier(machine, "ubuntu", pull=False, timeout=10).containerd(volume_mounts=False)
    assert (trial["uuids"], trial["error"], trial["untried"]) == (uuids, error, None)
    assert len(runs.read_text()) == len(answers)
