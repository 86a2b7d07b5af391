import configparser
import re

import pytest
from support.runs import ROOT, local_nodes

import nixlops

SHOWN = "forks={{ ansible_forks }}!"


def forks_of_the_checkout():
    config = configparser.ConfigParser()
    config.read(ROOT / "ansible.cfg")
    return config.getint("defaults", "forks")


@pytest.mark.parametrize(
    ("config", "variable", "arguments", "forks"),
    [
        ("timeout = 9", None, [], forks_of_the_checkout()),
        ("forks = 5", None, [], 5),
        ("", "7", [], 7),
        ("", None, ["-f", "3"], 3),
    ],
)
def test_the_api_has_the_checkouts_forks_unless_the_user_has_set_some(
    tmp_path, monkeypatch, config, variable, arguments, forks
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ansible.cfg").write_text(f"[defaults]\n{config}\n")
    for name in ("ANSIBLE_CONFIG", "ANSIBLE_FORKS"):
        monkeypatch.delenv(name, raising=False)
    if variable:
        monkeypatch.setenv("ANSIBLE_FORKS", variable)
    # The refusal of this value quotes it.
    shown = ["-e", f"nixlops_engine='{SHOWN}'"]
    with pytest.raises(nixlops.NixlopsError) as refusal:
        nixlops.run(local_nodes("a"), ansible_args=[*arguments, *shown])
    assert re.findall(r"forks=(\d+)!", str(refusal.value))[0] == str(forks)
