import pytest
import yaml
from support.runs import SMALL, Bench, wait_until
from support.ssh_fixtures import TESTBED, hosts, inventory  # noqa: F401
from testbed.slurm_hosts import LOGIN
from testbed.ssh_hosts import WORK_DIR


@pytest.fixture
def login(request):
    return request.getfixturevalue("hosts")[LOGIN]


@pytest.fixture
def bench(tmp_path):
    """Its inventory knows only the login node. Other scenarios run beside this one."""
    on_slurm = yaml.safe_load((TESTBED / "slurm.yml").read_text())
    on_slurm["all"]["vars"]["ansible_pipelining"] = True
    return Bench(
        tmp_path,
        on_slurm,
        nixlops_engine="probe",
        nixlops_judge_speed=False,
        nixlops_options=SMALL,
        nixlops_suite=[{"op_type": "WRITE"}],
    )


@pytest.fixture
def users_job(login):
    """Holds all three nodes."""
    submit = "sbatch --parsable --nodes=3 --exclusive --output=/dev/null --wrap 'sleep 600'"
    job_id = login.check_output(submit)
    wait_until(lambda: login.check_output("squeue -h -j %s -o %%T", job_id) == "RUNNING")
    yield job_id
    login.check_output("scancel %s", job_id)


@pytest.fixture(autouse=True)
def nothing_is_left(request, login):
    """Slurm shows a job for a moment after its end, while it stops its processes."""
    yield
    wait_until(lambda: login.check_output("squeue --noheader") == "", 45)
    for host in request.getfixturevalue("hosts").values():
        left = host.run(f"ls -A {WORK_DIR}; grep -l NIXLOPS_OWNER= /proc/[0-9]*/environ")
        assert left.stdout == ""
