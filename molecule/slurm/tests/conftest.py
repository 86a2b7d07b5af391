import pytest
import testinfra
import yaml
from support.runs import SMALL, Bench, wait_until
from support.ssh_fixtures import TESTBED, hosts, inventory  # noqa: F401
from testbed.slurm_hosts import LOGIN, USER
from testbed.ssh_hosts import HOSTS, WORK_DIR


@pytest.fixture
def login():
    """As the user. In `hosts`, it is root's."""
    config = str(TESTBED / "user_ssh_config")
    return testinfra.get_host(f"ssh://{USER}@{HOSTS[LOGIN]}", ssh_config=config)


@pytest.fixture
def admin(request):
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
        nixlops_gpus="auto",
        nixlops_judge_speed=False,
        nixlops_options=SMALL,
        nixlops_suite=[{"op_type": "WRITE"}],
    )


@pytest.fixture
def submit(login):
    """Returns a job's id, once it runs."""
    job_ids = []

    def submitted(options):
        command = f"sbatch --parsable {options} --output=/dev/null --wrap 'sleep 600'"
        job_ids.append(login.check_output(command))
        wait_until(lambda: login.check_output("squeue -h -j %s -o %%T", job_ids[-1]) == "RUNNING")
        return job_ids[-1]

    yield submitted
    for job_id in job_ids:
        login.check_output("scancel %s", job_id)


@pytest.fixture
def users_job(submit):
    """Holds all three nodes."""
    return submit("--nodes=3 --exclusive")


@pytest.fixture(autouse=True)
def nothing_is_left(request, login):
    """Slurm shows a job for a moment after its end, while it stops its processes."""
    every = request.getfixturevalue("hosts").values()
    yield
    wait_until(lambda: login.check_output("squeue --noheader") == "", 45)
    for host in every:
        left = host.run(f"ls -A {WORK_DIR}; grep -l NIXLOPS_OWNER= /proc/[0-9]*/environ")
        assert left.stdout == ""
