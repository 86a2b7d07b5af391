"""The answer of a KV run, in results.json, the terminal, the CSV, JUnit and the report's parts."""

import csv
import json
from xml.etree import ElementTree

import jsonschema
import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Finding
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import (
    charts,
    files,
    heatmap,
    kv_plot,
    kv_words,
    planned,
    terminal,
    wording,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.grades import Grades
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.signoff import SignOff
from support import made_up, plans
from support.made_up_kv import answered, lose, run
from support.runs import SCHEMA
from support.stored_runs import nodes


def said(results):
    return kv_words.summary(answered(results).kv)


def cells(line):
    return [cell.strip() for cell in line.split("  ") if cell]


def test_the_plan_has_the_traffic_and_the_groups_of_rails():
    model = {"layers": 80, "kv_heads": 8, "head_dim": 128}
    given = {"suite": "kv", "kv_model": model, "kv_tokens": 8192, "kv_tp": 2, "kv_decode_tp": 4}
    plan = plans.plan_for(nodes("ab", nics=8, rails="all"), **given)
    _, _, header, row, rails = planned.plan_text(plan).splitlines()
    shown = dict(zip(cells(header), cells(row), strict=True))
    assert (shown["descriptors"], shown["a rank"]) == ("10,240 x 64 KiB", "671.1 MB")
    assert (shown["TP"], shown["tests"]) == ("2 to 4", "4")
    assert rails.endswith(": 0, 1, 2, 3; 4, 5, 6, 7.")


def test_one_pair_needs_no_table_of_cases():
    results = run("ab", pages=(16, 64), rate=False, model="the given model")
    del results.tests[1::2]
    text = terminal.results_text(answered(results))
    assert "Medians" not in text and "x control" in text
    assert "The given model's KV cache" in text and "(a to b): 1.04 times" in text


def test_the_answer_is_one_sentence_in_the_terminal():
    lines = terminal.results_text(run(target_ms=70)).splitlines()
    assert (
        "Llama-3.1-70B's KV cache of 32,768 tokens crosses in 58 ms at TP 4 (median of 6 pairs; "
        "slowest c to b, 63.8 ms): 1.08 times the wire's 53.7 ms; the target of 70 ms is met."
    ) in lines
    assert dict(zip(cells(lines[0]), cells(lines[1]), strict=True)) == {
        "prefill": "a",
        "decode": "b",
        "rails": "0-3",
        "tokens": "32,768",
        "page": "64",
        "path": "rc_mlx5",
        "median ms": "58",
        "tail": "p90: 60.9",
        "posting": "12%",
        "x wire": "1.08",
        "control ms": "55.8",
        "req/s": "17.2",
        "share": "control 96% of expected",
        "status": "pass",
    }


def test_the_target_is_held_against_a_retest_and_the_sentence_shows_it():
    results = run(target_ms=60)
    assert said(results)[0].endswith("the target of 60 ms is missed by 1 of 6 pairs.")
    results.tests[-1].kv.retest_ms = 59
    assert "63.8 ms, 59 ms when retested)" in said(results)[0]
    assert said(results)[0].endswith("the target of 60 ms is met.")


def test_a_good_headline_does_not_hide_the_cases_that_miss_the_target():
    headline, others, _ = said(run(pages=(4, 64), target_ms=70))
    assert headline.endswith("is met.") and others == "The target is missed in 1 of 2 cases."


def test_failed_tests_give_no_figure_and_meet_no_target():
    results = run(target_ms=70)
    lose(results.tests[0])
    results.tests[1].kv.hand_over_ms = 0.1
    results.tests[1].fail("wrong path")
    [sentence] = said(results)
    assert "median of 4 pairs" in sentence and results.kv.cases[0].fastest_ms > 50
    assert sentence.endswith("is met by only 4 of 6 pairs; 2 pairs gave no figure.")
    assert wording.figure(results.tests[1]) == ""


def test_a_run_without_any_figure_says_so_in_every_format(tmp_path):
    results = run(pages=(16, 64), groups=(0, 4), target_ms=70)
    for test in results.tests:
        lose(test)
    sentence, advice = said(results)
    assert sentence.endswith(
        "not measured at TP 4, in pages of 16 tokens: 12 tests gave no figure."
    )
    assert advice == "For 32,768 tokens, no page size was measured."
    assert "from 4" in terminal.results_text(results)
    assert "rails from 4" in made_up.report(results, tmp_path).read_text()
    jsonschema.validate(json.loads((tmp_path / "results.json").read_text()), SCHEMA)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"pages": (256, 16, 64)}, "the smallest page within 10% of the wire is 64 tokens (1.08"),
        ({"pages": (8, 16)}, "no page comes within 10% of the wire; the best is 16 tokens (1.20"),
        (
            {"pages": (16, 32, 64), "rate": False},
            "the smallest page within 10% of a contiguous transfer is 32 tokens (1.08 times); "
            "no line rate is known.",
        ),
    ],
)
def test_the_smallest_page_near_the_wire_is_named_once_for_lengths_that_agree(given, advice):
    _, told = said(run(tokens=(1024, 8192, 32768), **given))
    assert told.startswith(f"For 1,024, 8,192 and 32,768 tokens, {advice}")


def test_nvlink_and_requests_in_flight_have_their_own_advice():
    results = run(tokens=(512, 8192), pages=(16, 64), in_flight=(4, 1), paths=("", "-nvlink5"))
    lose(results.tests[0])
    by_nics, by_nvlink, *advice = said(results)
    assert "8,192 tokens crosses in 14.5 ms at TP 4, in pages of 64 tokens (" in by_nics
    assert "at TP 4 over NVLink, in pages of 64" in by_nvlink
    assert len(results.kv.pages) == 8 and len(advice) == 4
    assert "with 4 in flight" in advice[0] and advice[0].endswith("1 test(s) gave no figure.")


def test_requests_in_flight_are_held_against_the_time_of_them_all():
    assert said(run(in_flight=(4,)))[0].endswith("4 together take 1.08 times the wire's 215 ms.")
    assert said(run(in_flight=(4,), rate=False))[0].endswith(
        "1.04 times a contiguous transfer's 223 ms (no line rate is known)."
    )


def test_a_multiple_just_over_the_limit_does_not_read_as_within_it():
    assert [kv_words.times(multiple) for multiple in (1.1, 1.101)] == ["1.10", "1.11"]


def test_a_tail_goes_only_as_far_as_all_pairs_support_it():
    results = run()
    few = results.tests[0].kv
    few.requests, few.tail_ms, few.tail_percentile = 5, None, None
    [case] = answered(results).kv.cases
    assert (case.tail_percentile, case.tail_ms) == (None, pytest.approx(few.slowest_ms))
    assert "max of 5: 69.6" in terminal.results_text(results)


def test_json_fits_the_schema_and_other_runs_have_no_answer():
    results = run(pages=(16, 64), target_ms=60)
    results.findings.append(Finding("target", [], "it is missed"))
    document = json.loads("".join(files.as_json(results)))
    jsonschema.validate(document, SCHEMA)
    assert document == results.to_dict()
    assert [case["on_target"] for case in document["kv"]["cases"]] == [0, 5]
    assert terminal.verdict_line(results).endswith("5 pass, 7 slow, target missed")
    assert answered(made_up.fabric(4)).kv is None


def test_the_csv_and_junit_have_the_figures_and_keep_the_control_apart():
    results = run("ab", model="=model")
    lose(results.tests[1])
    results.tests[1].rows = results.tests[0].rows[1:]
    lines = list(csv.DictReader("".join(files.as_csv(results)).splitlines()))
    assert [line["kind"] for line in lines] == ["test", "control"] * 2
    paged, control, lost, _ = lines
    assert lost["bandwidth_gb_s"] == "" and wording.gb_s(results.tests[1]) is None
    assert float(paged["kv_hand_over_ms"]) == results.tests[0].kv.hand_over_ms
    assert (paged["expected_gb_s"], control["expected_gb_s"]) == ("", "200")
    assert (lost["kv_model"], lost["kv_hand_over_ms"]) == ("'=model", "")
    suite = ElementTree.fromstring("".join(files.as_junit(answered(results))).encode())[0]
    assert "from a to b: median 58 ms; p90: 60.9 ms" in suite.find("testcase/system-out").text
    assert suite.find("system-out").text == said(results)[0]


def test_a_group_of_rails_is_not_shown_as_one_rail_nor_the_control_as_the_test():
    results = run(groups=(0, 4), rate=False)
    results.findings.append(Finding("rail", ["b"], "rail 6 is slow", rails=[6]))
    sheet = SignOff(results, Grades(results))
    assert sheet.headings == ["rails 0-3", "rails 4-7"]
    assert [sheet.nics["b", rail].state.name for rail in sheet.rails] == ["not judged", "faulty"]
    _, second = heatmap.heat_maps(results, Grades(results))
    test = second.cells["a", "b"]
    assert second.title.endswith(", rails 4-7") and second.label(test) == "58"
    test.speed = None
    assert wording.gb_s(test) == test.rows[0].bandwidth_gb_s


@pytest.mark.parametrize("tokens", [(1,), (1, 1 << 20), tuple(range(1000, 9000, 1000))])
def test_a_plot_stays_within_its_frame_and_has_few_lines(tokens):
    plots = list(kv_plot.plots(run(tokens=tokens, pages=range(8, 72, 8), target_ms=1e4).kv))
    assert [len(plot.lines) for plot in plots] == [5, 3]
    for plot in plots:
        drawn = [*plot.guides.values(), *(line.points for line in plot.lines)]
        for x, y in (point for points in drawn for point in points):
            assert charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM


def test_each_length_is_plotted_against_its_own_target():
    results = run(tokens=(2048, 32768), target_ms=1e4)
    for test in results.tests:
        test.kv.target_ms = test.kv.wire_ms
    [plot] = kv_plot.plots(answered(results).kv)
    assert plot.guides["target"] == plot.guides["wire"]
