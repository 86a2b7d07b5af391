"""The pages in Chromium, and hostile or secret text in all that is stored."""

import csv
import re

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_history
from playwright.sync_api import expect
from support import browser as browsers
from support import made_up, made_up_kv
from support.nights import Loss, Nights, troubled
from support.runs import ROOT, local_nodes
from support.stored_runs import initiator_log, nodes, slow_sender, store

import nixlops
from nixlops.cli import main

HOSTILE = "=cmd() </pre></script><script>alert(1)</script><img src=x> {{ 7*7 }}"

PHONE = {"viewport": {"width": 360, "height": 640}}
PAPER = {"viewport": {"width": 700, "height": 1000}}  # A4 within its margins


@pytest.fixture(scope="module")
def browser():
    if not browsers.find_chromium():
        pytest.skip("needs Chromium, or root to install it")
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """64 nodes with 8 rails, a slow NIC, a thin uplink, and colliding flows."""
    return made_up.report(made_up.troubled_fabric(), tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """All 240 tests have dropped since the baseline, and names and versions are long."""
    folder = tmp_path_factory.mktemp("upgraded")
    names = [f"gpu-{n}.rack-17.hall-b.example.internal" for n in range(16)]
    one_case = {"suite": [{"start_block_size": "64MiB"}]}
    before = store(folder / "before", nodes(names), **one_case)
    kernel = "6.8.0-1021-nvidia-lowlatency-64k+" + "0123456789abcdef" * 4
    outcome = {"gb_s": 44, "said": ["a long line " * 40 + "\n" * 90 + "the last word\n", ""]}
    after = store(folder / "after", nodes(names, kernel=kernel), lambda _: outcome, **one_case)
    nixlops.analyze(after, baseline=before, output_dir=folder / "out")
    return folder / "out/report.html"


def texts(row):
    return row.locator("th, td").all_inner_texts()


def report_of(run):
    nixlops.analyze(run, output_dir=run)
    return run / "report.html"


def test_the_verdict_comes_first_and_needs_neither_colour_nor_scripts(browser, tmp_path):
    run = store(tmp_path / "run", nodes("abcd"), slow_sender("c"), suite="sweep")
    with browsers.opened(browser, report_of(run), java_script_enabled=False) as page:
        sections = [section.get_attribute("id") for section in page.locator("section").all()]
        assert sections == ["verdict", "load", "signoff", "maps", "charts", "versions", "tests"]
        expect(page.locator("h1")).to_have_text(
            "FAIL: 18 pass, 6 slow, 1 node(s) with a problem; "
            "81% of line rate under load (bisection)"
        )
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
    suite = [{"start_block_size": "64MiB"}]
    run = store(tmp_path / "run", nodes(names), lambda _: said, suite=suite, load="none")
    with browsers.opened(browser, report_of(run)) as page:
        expect(page.locator("details")).to_have_count(200)
        page.mouse.click(*browsers.cell_of(page.locator("svg.map"), HOSTILE, "n3"))
        expect(page.locator("#chosen h3").first).to_have_text(f"From {HOSTILE} to n3: 1 test(s)")
        assert HOSTILE in page.locator("#chosen pre").last.text_content()
        page.locator("#from").select_option("n24")
        page.locator("#to").select_option("n7")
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
    assert len(files) == 7 and [file for file in files if "hunter" in file.read_text()] == []
    with (tmp_path / "out/results.csv").open() as table:
        assert next(csv.DictReader(table))["initiator"] == "'=cmd()"
    with browsers.opened(browser, tmp_path / "out/report.html") as page:
        assert HOSTILE in page.locator("pre").text_content()


def test_a_red_read_cell_shows_its_own_test_first(browser, tmp_path):
    names = [f"n{number}" for number in range(26)]
    run = store(tmp_path / "run", nodes(names), slow_sender("n3"), pairs="ring")
    with browsers.opened(browser, report_of(run)) as page:
        read = page.locator('svg.map[data-case*="read"]')
        page.mouse.click(*browsers.cell_of(read, "n3", "n2"))
        lines = page.locator("#chosen summary")
        expect(lines.first).to_have_text(
            "slow from n3 to n2: first 20 GB/s (40%), retested 20 GB/s (40%)"
            " 01-ucx-read-dram-dram+n2+n3"
        )
        expect(lines.last).to_have_text(
            "pass from n2 to n3: 47.5 GB/s (95%) 02-ucx-write-dram-dram+n2+n3"
        )
        expect(page.locator("#chosen details[open] pre").first).to_be_in_viewport()


def test_the_sign_off_has_every_nic_of_64_nodes_with_8_rails(browser, large):
    with browsers.opened(browser, large, java_script_enabled=False) as page:
        expect(page.locator("#signoff td.state")).to_have_count(64)
        expect(page.locator("#signoff td.loaded")).to_have_count(64 * 8)
        leaves = page.locator("#signoff tr.leaves").nth(1)
        assert texts(leaves) == ["Switch", *(f"leaf-1-{rail}" for rail in range(8))]
        slow, behind, good = (
            texts(page.locator(f'#signoff tr:has(th:text-is("gpu-{n}"))')) for n in (5, 2, 0)
        )
        assert good == ["gpu-0", "ok", *["96%", "96%", "70%"] * 8]
        assert slow[1] == "drain" and slow[11:14] == ["▼40%", "96%", "40%"]
        assert behind[1] == "bad switch" and behind[20:23] == ["◇96%", "◇96%", "25%"]
        expect(page.locator("#signoff tbody td.slow:not(.state)")).to_have_count(1)
        assert browsers.cut_off(page) == []


def test_load_stands_beside_the_figures_alone(browser, large):
    with browsers.opened(browser, large) as page:
        expect(page.locator("h1")).to_contain_text("68% of line rate under load (bisection)")
        row = page.locator("#patterns tr").nth(1)
        assert texts(row)[:5] == ["bisection", "pass", "68%", "96%", "45%"]
        worst = page.locator("#switches tbody tr").first
        assert texts(worst)[:4] == ["▼ leaf-2-6", "25%", "25%", "96%"]
        expect(page.locator("#findings")).to_contain_text("gpu-58, gpu-62")


def test_a_large_map_goes_by_switch_and_has_labels(browser, large):
    with browsers.opened(browser, large) as page:
        heat_map = page.locator("svg.map").first
        by_leaf = [f"gpu-{n}" for leaf in range(4) for n in range(leaf, 64, 4)]
        for axis in (".sender", ".receiver"):
            assert heat_map.locator(axis).all_text_contents() == by_leaf
        assert heat_map.locator(".switch.turned").all_text_contents()[1] == "leaf-1-0 +7"
        x, y = browsers.cell_of(heat_map, "gpu-5", "gpu-62")
        row = heat_map.locator('.sender:text-is("gpu-5")').bounding_box()
        column = heat_map.locator('.receiver:text-is("gpu-62")').bounding_box()
        assert 0 < y - row["y"] < row["height"] and 0 < x - column["x"] < column["width"]


@pytest.mark.parametrize("window", [{}, PHONE])
def test_the_readout_is_on_screen_and_has_the_speed(browser, large, window):
    with browsers.opened(browser, large, **window) as page:
        heat_map, readout = page.locator("svg.map").first, page.locator("#readout")
        page.mouse.move(*browsers.cell_of(heat_map, "gpu-5", "gpu-6"))
        expect(readout).to_contain_text("from gpu-5 to gpu-6: slow, 20 GB/s (40%), rail 3")
        expect(readout).to_be_in_viewport(ratio=1)
        untested = browsers.cell_of(heat_map, "gpu-0", "gpu-40")
        page.mouse.move(*untested)
        expect(readout).to_have_text("from gpu-0 to gpu-40: not tested")
        page.mouse.click(*untested)
        expect(page.locator("#chosen")).to_have_text("From gpu-0 to gpu-40: not tested")


def test_a_chosen_pair_has_a_link_and_back_returns_to_the_map(browser, large):
    first = re.compile(r"^slow from gpu-5 to gpu-6, rail 3: .*; counters rose 02-ucx-write")
    with browsers.opened(browser, large) as page:
        heat_map = page.locator("svg.map").last
        page.mouse.click(*browsers.cell_of(heat_map, "gpu-5", "gpu-6"))
        expect(page.locator("#chosen summary").first).to_have_text(first)
        expect(heat_map).not_to_be_in_viewport()
        fragment = page.evaluate("location.hash")
        page.go_back()
        expect(page.locator("#chosen")).to_be_empty()
        expect(heat_map).to_be_in_viewport()
    with browsers.opened(browser, large, fragment) as page:
        expect(page.locator("#chosen summary").first).to_have_text(first)
        expect(page.locator("#chosen summary").first).to_be_in_viewport()
        expect(page.locator("#chosen details[open]")).to_contain_text(
            "counters rose on mlx5_3:1 of gpu-5: symbol_error +17"
        )


def test_a_large_map_works_by_keyboard(browser, large):
    with browsers.opened(browser, large) as page:
        page.get_by_role("link", name="why").focus()
        for key in ("Tab", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowDown", "ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#readout")).to_contain_text("from gpu-4 to gpu-5: ")
        expect(page.locator("#readout")).to_be_in_viewport(ratio=1)
        page.keyboard.press("Enter")
        expect(page.locator("#chosen h3").first).to_be_focused()
        expect(page.locator("#chosen h3").first).to_contain_text("From gpu-4 to gpu-5")
        page.go_back()
        expect(page.locator("svg.map").first).to_be_focused()


def test_the_pickers_are_sorted(browser, large):
    with browsers.opened(browser, large) as page:
        for picker in ("#from", "#to"):
            names = page.locator(f"{picker} option").all_text_contents()
            assert names == [f"gpu-{number}" for number in range(64)]


def test_warnings_are_explained_at_the_top_and_collisions_drown_nothing(browser, large):
    with browsers.opened(browser, large) as page:
        doubt, collisions = page.locator("#verdict #warned li").all_inner_texts()
        assert doubt.endswith(made_up.DOUBT)
        assert re.match(rf"warn \d{{4}} tests, such as .*{made_up.COLLIDED}", collisions)
        expect(page.locator("#tests details .crowded")).to_have_count(10)
        expect(page.locator("#tests details .warn")).to_have_count(1)


def test_every_cell_of_a_small_map_leads_to_its_test(browser, tmp_path):
    results = made_up.fabric(12, rails=2, leaves=2, peers=11)
    with browsers.opened(browser, made_up.report(results, tmp_path)) as page:
        heat_map = page.locator("table.map").last
        assert texts(heat_map.locator("tr").first) == ["Switch", "leaf-0-1", "leaf-1-1"]
        expect(heat_map.locator("td a")).to_have_count(12 * 11)
        heat_map.locator("td a").last.press("Enter")
        expect(page.locator("#chosen summary").first).to_have_text(
            re.compile("^pass from gpu-11 to gpu-9, rail 1: .* 02-ucx-write")
        )


def test_the_baseline_says_what_it_leaves_out_and_has_a_median(browser, upgraded):
    with browsers.opened(browser, upgraded) as page:
        expect(page.locator("#baseline p")).to_contain_text("240 test(s) dropped")
        expect(page.locator("#baseline p")).to_contain_text("These are the worst 200")
        rows = page.locator("#baseline tbody tr")
        expect(rows).to_have_count(201)
        assert texts(rows.first)[:4] == ["median of all 240", "47.5", "44", "7.4%"]


def test_printing_cuts_nothing_off(browser, upgraded, large, tmp_path):
    widest_table = made_up.fabric(24, rails=16, leaves=3, peers=1)
    widest_table.tests = [made_up.reach(t, 1) for t in widest_table.tests if t.op_type == "READ"]
    made_up.collide(widest_table)
    for report in (upgraded, large, made_up.report(widest_table, tmp_path)):
        with browsers.opened(browser, report, **PAPER) as page:
            page.locator("summary").first.click()
            assert browsers.cut_off(page) != []  # as on a screen, where it scrolls
            page.emulate_media(media="print")
            assert browsers.cut_off(page) == []
            heights = page.locator("figure").evaluate_all("all => all.map(f => f.offsetHeight)")
            assert max(heights) < PAPER["viewport"]["height"]


def test_a_phone_does_not_scroll_sideways(browser, upgraded, large):
    for report in (upgraded, large):
        with browsers.opened(browser, report, **PHONE) as page:
            page.locator("summary").first.click()
            assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("size", [4, 26])
def test_names_of_switches_and_ports_stay_text(browser, tmp_path, size):
    results = made_up.fabric(size, rails=2, leaves=2, leaf=HOSTILE + '"')
    made_up.thin_uplink(results, 0, 1)
    results.tests[0].counters = {"gpu-0": {HOSTILE: {"link_downed": 1}}}
    results.tests[0].devices = {"initiator": f'"{HOSTILE}', "target": HOSTILE}
    results.tests[0].fail("its link went down")
    with browsers.opened(browser, made_up.report(results, tmp_path)) as page:
        for section in ("#findings", "#switches", "#signoff", "#tests"):
            expect(page.locator(section)).to_contain_text(HOSTILE)
        expect(page.locator("img")).to_have_count(0)


def test_stored_runs_open(browser, tmp_path):
    runs = sorted(path.parent for path in (ROOT / "tests/fixtures").rglob("run.json"))
    assert runs
    for run in runs:
        results = nixlops.analyze(run, output_dir=tmp_path / run.name)
        with browsers.opened(browser, tmp_path / run.name / "report.html") as page:
            expect(page.locator("h1")).to_contain_text(results.status.upper())


def test_a_kv_run_has_its_answer_its_plot_and_its_legs(browser, tmp_path):
    results = made_up_kv.run(tokens=(512, 8192), pages=(16, 64), target_ms=40, model=HOSTILE)
    with browsers.opened(browser, made_up.report(results, tmp_path), **PAPER) as page:
        sections = [section.get_attribute("id") for section in page.locator("section").all()]
        assert sections == ["verdict", "kv", "signoff", "maps", "tests"]
        expect(page.locator(".answer")).to_contain_text(f"{HOSTILE}'s KV cache of 8,192 tokens")
        for drawn, count in {".mark": 4, ".range": 4, ".wire": 1, ".target": 1}.items():
            expect(page.locator(f"#kv .chart {drawn}")).to_have_count(count)
        page.locator("table.map a").first.click()
        expect(page.locator("details[open] pre").first).to_contain_text("mlx5_3:1")
        page.emulate_media(media="print")
        assert browsers.cut_off(page) == []


def test_the_history_of_64_nodes_shows_what_has_declined_since_when_and_why(browser, tmp_path):
    write_history(tmp_path, troubled().history())
    for width in (1200, 375):
        viewport = {"width": width, "height": 800}
        with browsers.opened(browser, tmp_path / "history.html", viewport=viewport) as page:
            rail, node, step = page.locator("#findings li").all_inner_texts()
            assert "gpu-5, rail 3, sending" in rail and "gpu-43: down" in node
            assert "in one step on 2026-03-21. Changed then: NIC firmware" in step
            assert page.locator("#charts svg").count() == 4
            assert page.locator("#trends svg").count() == 64 * 8
            assert page.locator("#trends .sunk").count() == 1 + 7 * 8
            assert page.locator("#trends tbody th").first.inner_text() == "gpu-5"
            assert browsers.cut_off(page) == []


def test_names_and_versions_stay_text_in_the_history(browser, tmp_path, capsys):
    hostile = '"></svg><script>alert(1)</script>{{ 7*7 }}\x1b[2J'
    losses, upgrades = [Loss((hostile,), since=6, step=0.1)], [(6, "driver", hostile, ())]
    nights = Nights(4, 1, 12, losses, upgrades, peers=3)
    nights.nodes[0] = hostile
    (nights.store(tmp_path) / "<img src=x>").mkdir()
    assert main(["history", str(tmp_path)]) == 1
    assert "\x1b" not in capsys.readouterr().out
    assert nixlops.history(tmp_path).declines[0].nodes == [hostile]
    with browsers.opened(browser, tmp_path / "history.html") as page:
        assert page.locator("script, img").count() == 0
        assert page.locator("#findings").inner_text().count(hostile[:-4]) == 2
