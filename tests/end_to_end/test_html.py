"""The HTML report, in a real browser."""

import json
import math
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from urllib.parse import urljoin

import pytest
from browser import (
    PHASES,
    Chart,
    attributes,
    chromium,
    coloured_cells,
    facts,
    hover_text,
    opened,
    table_rows,
)
from driver import CPU_SIDES, compare, compare_arguments, compare_file, entries, http, zooparity
from onnx_models import Model, small_classifier
from playwright.sync_api import expect
from web_user import logged_in

TINY = {"model": "every_layer", "image_size": 16}
# The columns of the table, with two sides.
LAYER, PHASE, TENSOR, RATIO_0, RATIO_1, DIVERGENCE, IMPLEMENTATION_1 = 1, 3, 4, 5, 7, 8, 9


@dataclass
class Written:
    folder: Path
    url: str
    report: dict
    output: str


def write(folder, sides=CPU_SIDES, run=compare, **flags):
    path = folder / "report.html"
    result = run(sides, html=path, reproducers=folder, **flags)
    assert result.report, result.errors
    return Written(folder, path.as_uri(), result.report, result.output)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    flags = {"steps": 10, "repeat": 2, "explain": True, "label": "commit=0123abc"}
    return write(tmp_path_factory.mktemp("passing"), **TINY, **flags)


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    fault = "wrong-border:layer=block.conv,step=1"
    return write(tmp_path_factory.mktemp("failing"), **TINY, steps=2, inject=fault)


def phase_name(entry):
    return entry["phase"].removeprefix("PHASE_").lower()


def by_name(report, kind, **fields):
    results = entries(report, kind, **fields)
    return {(each["layer"], phase_name(each), each["tensor"]): each for each in results}


def reading(value):
    """What a chart should show for a figure of the report. A mark is placed to 0.1 pixel."""
    value = float(value)
    if not math.isfinite(value):
        return "NaN, ∞"
    return pytest.approx(value, rel=0.02) if value else "0"


def assert_plots(chart, results, expected):
    for phase in PHASES:
        own = [result for result in results if phase_name(result) == phase]
        assert [mark.value for mark in chart.marks(phase)] == [expected(each) for each in own]


def assert_charts_show(page, report, step):
    def ratio(audit):
        return "unchecked" if audit["outcome"].endswith("UNCHECKED") else reading(audit["ratio"])

    for side in range(len(report["sides"])):
        chart = Chart(page, "audits", side)
        assert chart.bound() == pytest.approx(1)
        assert_plots(chart, entries(report, "audits", side=side, step=step), ratio)
    for side in range(1, len(report["sides"])):
        apart = by_name(report, "divergences", side=side, step=step, noise=False)
        audits = by_name(report, "audits", side=side, step=step)
        divergences = [apart[name] for name in audits if name in apart]
        assert len(divergences) == len(apart) > 0
        chart = Chart(page, "divergences", side - 1)
        assert_plots(chart, divergences, lambda each: reading(each["relative_l2"]))


def all_table_rows(page):
    rows = table_rows(page)
    while (button := page.get_by_role("button", name="Next")).is_enabled():
        button.press("Enter")
        rows += table_rows(page)
    return rows


def test_a_pass_says_what_ran(browser, passing):
    with opened(browser, passing.url) as page:
        expect(page.locator("h1")).to_have_text(f"pass {passing.report['reason']}")
        assert page.title().startswith("PASS: every_layer")
        expected = {"model": "every_layer", "seed": "1", "commit": "0123abc"}
        assert expected.items() <= facts(page.locator("header")).items()
        expect(page.locator("#cause, .ring, .flag")).to_have_count(0)
        for index, side in enumerate(passing.report["sides"]):
            shown = facts(page.locator("#sides .card").nth(index))
            assert shown["library"] == side["environment"]["library"]
            assert float(shown["loss"].split()[0]) == pytest.approx(side["losses"][0])
            assert shown["repeatability"] in passing.output
            assert shown["step time"].endswith("s (median)")
        expect(page.locator("#explanation")).to_contain_text("onednn from fp64")


def test_the_charts_follow_the_chosen_step(browser, passing):
    with opened(browser, passing.url) as page:
        assert entries(passing.report, "divergences", step=0, noise=True)
        assert_charts_show(page, passing.report, step=0)
        expect(page.locator("#depth")).to_contain_text("of 10 steps; the JSON report has them all")
        page.get_by_label("Step of the table").select_option("9")
        expect(page.get_by_label("Step of the charts")).to_have_value("9")
        assert_charts_show(page, passing.report, step=9)


def test_layers_lie_in_the_order_of_the_forward_pass(browser, passing):
    with opened(browser, passing.url) as page:
        chart = Chart(page, "audits", 0)
        places = {}
        for phase in PHASES:
            audits = entries(
                passing.report, "audits", side=0, step=0, phase=f"PHASE_{phase.upper()}"
            )
            for audit, mark in zip(audits, chart.marks(phase), strict=True):
                places.setdefault(audit["layer"], []).append(mark.x)
        in_order = list(places.values())
        assert all(max(left) < min(right) for left, right in pairwise(in_order))


def test_a_failure_leads_with_its_cause(browser, failing):
    [finding] = failing.report["findings"]
    with opened(browser, failing.url) as page:
        expect(page.locator("h1")).to_have_text(f"fail {failing.report['reason']}")
        cause = page.locator("#cause")
        expect(cause.locator("h2")).to_have_text("wrong block.conv, forward output")
        expect(cause.locator("li")).to_have_text(finding["detail"].split("; "))
        shown = facts(cause)
        assert (shown["side"], shown["step"]) == (f"1 {CPU_SIDES[1]}", "1")
        assert shown["operation"] == f"convolution by {finding['implementation']}"
        replay, benchdnn = cause.locator(".command code").all_text_contents()
        assert (failing.folder / shlex.split(replay)[-1]).exists()
        assert benchdnn == finding["library_command"]

        assert_charts_show(page, failing.report, step=1)
        assert Chart(page, "audits", 0).rings() == []
        chart = Chart(page, "audits", 1)
        [ring] = chart.rings()
        assert ring.value == reading(finding["ratio"])
        assert chart.flag() == "block.conv: wrong"
        name, ratio, *_ = hover_text(chart.drawing, ring.x, ring.y)
        assert name == "block.conv, forward output"
        assert ratio.endswith("beyond bound")


def test_the_map_shows_a_wrong_border(browser, failing):
    batch, channels, height, width = map(int, failing.report["findings"][0]["shape"])
    with opened(browser, failing.url) as page:
        outer = page.get_by_label("Wrong elements by sample and channel")
        assert len(coloured_cells(outer)) == batch * channels
        inner = page.get_by_label("Wrong elements by height and width")
        assert coloured_cells(inner) == {(row, width - 1) for row in range(height)}
        [[across, _]] = attributes(inner.locator(".ground"), "width", "height")
        assert hover_text(inner, across - 2, 2) == [
            f"height 0, width {width - 1}",
            "100% of the elements are wrong",
        ]
        assert hover_text(inner, 2, 2) == ["height 0, width 0", "no element is wrong"]


def test_the_map_shows_one_wrong_weight_among_many(browser, tmp_path):
    model = Model(x=["n", 100, 4, 4])
    model.classify(model.Conv("x", model.weight(128, 100, 3, 3), name="conv"), 128)
    fault = "stray-element:layer=conv,phase=backward_weights,factor=1"
    run = write(tmp_path, run=compare_file, model=model.save(tmp_path / "net.onnx"), inject=fault)
    output, input_, row, column = map(int, run.report["findings"][0]["worst_at"])
    with opened(browser, run.url) as page:
        expect(page.locator(".maps h4")).to_have_text("1 of 115,200 elements wrong")
        channels = page.get_by_label("by output channel and input channel")
        assert coloured_cells(channels) == {(output * 64 // 128, input_ * 64 // 100)}
        assert coloured_cells(page.get_by_label("by kernel height and")) == {(row, column)}
        [centre] = attributes(channels.locator(".worst"), "cx", "cy")
        place, share = hover_text(channels, *centre)
        assert place.startswith(f"output channel {output // 2 * 2} to {output // 2 * 2 + 1}, ")
        assert share.endswith("are wrong")


def test_the_table_holds_every_tensor_and_sorts_by_keyboard(browser, failing):
    baseline, audits = (by_name(failing.report, "audits", side=side, step=1) for side in (0, 1))
    apart = by_name(failing.report, "divergences", step=1)
    with opened(browser, failing.url) as page:
        rows = all_table_rows(page)
        assert rows[0][LAYER] == "block.conv"
        assert len(rows) == len(audits) > len(table_rows(page))
        for row in rows:
            name = row[LAYER], row[PHASE], row[TENSOR]
            assert float(row[RATIO_0]) == pytest.approx(baseline[name]["ratio"], rel=0.01)
            assert float(row[RATIO_1]) == pytest.approx(audits[name]["ratio"], rel=0.01)
            assert row[IMPLEMENTATION_1] == audits[name]["implementation"]

        heading = page.get_by_role("columnheader", name="divergence")
        distances = [each["relative_l2"] for each in apart.values() if not each["noise"]]
        for order in ("descending", "ascending"):
            heading.get_by_role("button").press("Enter")
            expect(heading).to_have_attribute("aria-sort", order)
            shown = [row[DIVERGENCE] for row in all_table_rows(page)]
            expected = sorted(distances, reverse=order == "descending")
            assert list(map(float, shown[: len(expected)])) == pytest.approx(expected, rel=0.05)
            assert shown[len(expected) :] == ["noise"] * (len(apart) - len(expected))

        page.get_by_role("button", name="layer").press("Space")
        assert [row[LAYER] for row in all_table_rows(page)] == sorted(name[0] for name in audits)


def test_the_table_filters(browser, failing):
    with opened(browser, failing.url) as page:
        page.get_by_label("Filter").fill("DENSE backward_w")
        assert sorted((row[LAYER], row[TENSOR]) for row in table_rows(page)) == [
            ("head.dense", "bias_gradient"),
            ("head.dense", "weight_gradient"),
        ]
        page.get_by_label("Filter").fill(".*")
        expect(page.get_by_role("status")).to_have_text("No tensor matches")
        assert table_rows(page) == []


@pytest.mark.parametrize("secure", [True, False])
def test_the_command_is_copied(browser, failing, secure):
    with opened(browser, failing.url, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.evaluate("window.realClipboard = navigator.clipboard")
        if not secure:
            page.evaluate("delete Navigator.prototype.clipboard")  # As over plain HTTP.
        page.evaluate("realClipboard.writeText('')")
        page.locator("#repeat button").click()
        copied = page.evaluate("realClipboard.readText()")
        assert copied.startswith("zooparity compare")
        assert copied in failing.output.splitlines()


def test_it_fits_a_dark_phone(browser, failing):
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with opened(browser, failing.url, **phone) as page:
        assert_charts_show(page, failing.report, step=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("body")).not_to_have_css("background-color", "rgb(255, 255, 255)")
        page.emulate_media(media="print")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_nan_has_a_lane_in_inference_on_three_sides(browser, tmp_path):
    fault = "unwritten-tail:side=1,layer=block.conv"
    run = write(tmp_path, (*CPU_SIDES, "reference"), **TINY, mode="inference", inject=fault)
    with opened(browser, run.url) as page:
        assert_charts_show(page, run.report, step=0)
        assert [ring.value for ring in Chart(page, "audits", 1).rings()] == ["NaN, ∞"]
        assert Chart(page, "divergences", 0).marks("forward")[-1].value == "NaN, ∞"
        expect(page.locator(".legend li")).to_have_text(["forward", "fault"])
        assert table_rows(page)[0][RATIO_1] == "NaN"


def test_a_crash_of_every_side_leaves_only_findings(browser, tmp_path):
    path = tmp_path / "report.html"
    faults = ["--inject", "sticky-fault:side=0", "--inject", "sticky-fault:side=1"]
    assert zooparity(*compare_arguments(**TINY, html=path), *faults).returncode == 1
    with opened(browser, path.as_uri()) as page:
        expect(page.locator("#cause h2")).to_have_text("crashed stem.conv, forward")
        expect(page.locator("#depth, #tensors, #findings dl")).to_have_count(0)
        page.locator("#findings summary").press("Enter")
        expect(page.locator("#findings dl")).to_contain_text(CPU_SIDES[1])


def test_a_side_that_never_started_gives_no_verdict(browser, tmp_path):
    run = write(tmp_path, ("onednn", "cudnn"), **TINY, env={"CUDA_VISIBLE_DEVICES": ""})
    with opened(browser, run.url) as page:
        expect(page.locator("h1")).to_have_text(f"no verdict {run.report['reason']}")
        assert facts(page.locator("#sides .card").last) == {"state": "did not start"}


def test_a_replay_has_one_side_and_no_divergence(browser, failing, tmp_path):
    [reproducer] = failing.folder.glob("*.zpr")
    path = tmp_path / "replay.html"
    assert zooparity("replay", reproducer, "--html", path).returncode == 1
    with opened(browser, path.as_uri()) as page:
        assert facts(page.locator("header"))["replay of"] == reproducer.name
        assert len(Chart(page, "audits", 0).rings()) == 1
        expect(page.locator("#sides .card")).to_have_count(1)
        expect(page.locator("#divergences, #repeat")).to_have_count(0)


def test_a_known_fault_is_shown_with_its_reason(browser, tmp_path):
    small_classifier().save(tmp_path / "net.onnx")
    suite = {
        "name": "nightly",
        "sides": CPU_SIDES,
        "inject": ["scaled-output:layer=conv", "scaled-output:layer=fc"],
        "models": [{"model": "net.onnx", "name": "mine"}],
        "accept": [{"name": "old-scale", "reason": "reported upstream", "layer": "conv"}],
    }
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    done = zooparity("suite", tmp_path / "suite.yaml", "--reports", tmp_path / "reports")
    assert done.returncode == 1, done.stderr
    [path] = (tmp_path / "reports").glob("*.html")
    with opened(browser, path.as_uri()) as page:
        assert facts(page.locator("header"))["suite"] == "nightly / mine"
        expect(page.locator("header")).to_contain_text("Known faults account for 1 of 2 findings")
        expect(page.locator("#cause .known")).to_have_text("Known as old-scale: reported upstream")
        expect(page.locator("#findings details[open] summary")).to_contain_text("fc, forward")


def test_a_served_page_links_to_its_report_and_reproducer(browser, server):
    run = compare(**TINY, inject="scaled-output", server=server.address, reproducers="saved")
    [saved] = Path("saved").iterdir()
    url = f"http://{server.metrics_address}/runs/{run.report['run_id']}"
    with logged_in(browser, server) as user:
        user.page.goto(url)
        targets = user.page.locator("main a").evaluate_all(
            "links => links.map(link => link.getAttribute('href'))"
        )
    assert all(target.startswith("./") for target in targets)
    report, reproducer = (http.open(urljoin(url, target)).read() for target in targets)
    assert json.loads(report)["findings"] == run.report["findings"]
    assert reproducer == saved.read_bytes()


def test_names_stay_text(browser, tmp_path):
    markup = [
        "</script><script>console.log(1)</script>",
        "<!--<script>",
        "<img src=x onerror=\"console.log('2')\">&amp;",
        "__proto__",
        "/*DATA*/ /*SCRIPT*/ \u2028",
    ]
    model = Model()
    x = model.Conv("x", model.weight(4, 3, 3, 3), name=markup[0])
    for name in [*markup[1:], "two\nlines", "not UTF-8: ??"]:
        x = model.Relu(x, name=name)
    model.classify(x, 4)
    path = tmp_path / "<b>'net\".onnx"
    path.write_bytes(model.proto().SerializeToString().replace(b"8: ??", b"8: \xff\xc0"))
    flags = {"model": path, "inject": "scaled-output", "label": f"note={markup[2]}"}
    run = write(tmp_path, run=compare_file, **flags)

    with opened(browser, run.url) as page:
        expect(page.locator("#cause h2")).to_have_text(f"wrong {markup[0]}, forward output")
        assert facts(page.locator("header"))["note"] == markup[2]
        assert path.name in page.title()
        assert str(path) in shlex.split(page.locator("#repeat code").text_content())
        layers = {row[LAYER] for row in all_table_rows(page)}
        assert {*markup, r"two\x0alines", r"not UTF-8: \xff\xc0"} <= layers
        chart = Chart(page, "audits", 1)
        [ring] = chart.rings()
        assert hover_text(chart.drawing, ring.x, ring.y)[0] == f"{markup[0]}, forward output"
        assert_charts_show(page, run.report, step=0)
        expect(page.locator("script")).to_have_count(2)
        expect(page.locator("img")).to_have_count(0)
