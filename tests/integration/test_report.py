"""report.html in Chromium, and hostile or secret text in all that is stored."""

import csv

import pytest
from playwright.sync_api import expect
from support import browser as browsers
from support.runs import local_nodes
from support.stored_runs import initiator_log, nodes, slow_sender, store

import nixlops

HOSTILE = "=cmd() </pre></script><script>alert(1)</script><img src=x> {{ 7*7 }}"


@pytest.fixture(scope="module")
def browser():
    if not browsers.find_chromium():
        pytest.skip("needs Chromium, or root to install it")
    with browsers.chromium() as launched:
        yield launched


def report_of(run):
    nixlops.analyze(run, output_dir=run)
    return run / "report.html"


def test_the_verdict_comes_first_and_needs_neither_colour_nor_scripts(browser, tmp_path):
    run = store(tmp_path / "run", nodes("abcd"), slow_sender("c"), suite="sweep")
    with browsers.opened(browser, report_of(run), java_script_enabled=False) as page:
        sections = [section.get_attribute("id") for section in page.locator("section").all()]
        assert sections == ["verdict", "maps", "charts", "versions", "tests"]
        expect(page.locator("h1")).to_have_text("FAIL: 18 pass, 6 slow, 1 node(s) with a problem")
        expect(page.locator("#next")).to_be_in_viewport()
        expect(page.locator("#next")).to_contain_text("drain c")
        for table in page.locator("table.map").all():  # READ and WRITE show the same flow
            rows = [row.locator("td").all_inner_texts() for row in table.locator("tr").all()[2:4]]
            assert rows == [["95%", "·", "95%", "95%"], ["▼ 40%", "▼ 40%", "·", "▼ 40%"]]
        expect(page.locator(".chart polyline.expected")).to_have_count(4)
        page.locator("td.slow a").first.click()
        shown = page.locator("details[open]")
        for text in ("/bin/nixlbench --backend=UCX", "Block Size (B)", "path: rc_mlx5, mlx5_0:1"):
            expect(shown).to_contain_text(text)


def test_a_large_run_unpacks_any_test_on_request(browser, tmp_path):
    names = [*(f"n{number}" for number in range(25)), HOSTILE]
    said = {"said": ["", HOSTILE + "\n"]}
    run = store(
        tmp_path / "run", nodes(names), lambda _: said, suite=[{"start_block_size": "64MiB"}]
    )
    with browsers.opened(browser, report_of(run)) as page:
        expect(page.locator("details")).to_have_count(200)
        heat_map = page.locator("svg.map")
        side = heat_map.bounding_box()["width"]
        heat_map.click(position={"x": side * 3.5 / 26, "y": side * 25.5 / 26})
        expect(page.locator("#chosen h3").first).to_have_text(f"2 test(s) of {HOSTILE} and n3")
        assert HOSTILE in page.locator("#chosen pre").last.text_content()
        page.get_by_label("First node").select_option("n24")
        page.get_by_label("Second node").select_option("n7")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#chosen")).to_contain_text("type target, hostname n24")
        expect(page.locator("img")).to_have_count(0)


def test_a_hostile_log_stays_text_in_ansible_the_page_and_the_csv(browser, standin):
    standin.inventory = local_nodes("a", "b")
    env = {"NIXL_STANDIN_TEXT": "{% raw %}Segmentation fault " + HOSTILE + "{% endraw %}"}
    standin.fails(env=env, pairs=[["a", "b"]], suite=[{}])
    assert HOSTILE in standin.output
    with browsers.opened(browser, standin.latest.resolve() / "report.html") as page:
        expect(page.locator("#findings")).to_contain_text(HOSTILE)
        expect(page.locator("#preflight")).to_contain_text("disk")
        assert HOSTILE in page.locator("pre").last.text_content()
        expect(page.locator("img")).to_have_count(0)
    with (standin.latest / "results.csv").open() as table:
        assert all(HOSTILE in row["message"] for row in csv.DictReader(table))


def test_loose_logs_keep_no_secret_and_start_no_formula(browser, tmp_path):
    secrets = {"obj_secret_key": "hunter2-key", "azure_blob_connection_string": "A=b;K=hunter3"}
    log = "+ AWS_SESSION_TOKEN=hunter4 nixlbench --obj-access-key 'hunter5 x' "
    log += "--obj_secret_key=hunter2-key\n"
    log += initiator_log("=cmd()", 47, **secrets)
    log += f"Transfer failed on slot 0: hunter2-key {HOSTILE}\n"
    log += "Transfer failed on slot 1: https://u:hunter7@x/y?sv=1&sig=hunter6\n"
    (tmp_path / "pod.log").write_text(log)
    nixlops.analyze(tmp_path / "pod.log", output_dir=tmp_path / "out")
    files = list((tmp_path / "out").iterdir())
    assert len(files) == 5 and [file for file in files if "hunter" in file.read_text()] == []
    with (tmp_path / "out/results.csv").open() as table:
        assert next(csv.DictReader(table))["initiator"] == "'=cmd()"
    with browsers.opened(browser, tmp_path / "out/report.html") as page:
        assert HOSTILE in page.locator("pre").text_content()
