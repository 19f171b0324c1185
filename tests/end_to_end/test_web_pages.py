"""The pages that show runs, suites and their history, in a real browser."""

import html
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from browser import chromium
from driver import ENDLESS, TINY, Server, compare, start_compare
from junitparser import JUnitXml
from playwright.sync_api import expect
from web_user import FAULT, SIDES, fetch, logged_in, run_nights, run_suite, save_network

MARKUP = '<img src=x onerror="throw 1">\'{{> bar.html}}&amp;'


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A server that has been restarted since, so all that it shows is from its store."""
    folder = tmp_path_factory.mktemp("nights")
    with Server("--allow-injection", "--state", folder / "state") as server:
        run_nights(server, folder)
        server.end(signal.SIGTERM)
        server.start()
        yield server


@pytest.fixture
def user(browser, nights):
    with logged_in(browser, nights) as visitor:
        yield visitor


def badges(scope):
    return scope.locator(".list .badge").all_text_contents()


def open_history(user, case):
    user.visit("/suites")
    user.click("link", "nightly")
    user.click("link", f"History of {case}")


def all_pages(user, case):
    """Visits one page of each kind."""
    for path in ("/", "/suites", "/zoo", "/new", "/no-such-page"):
        user.visit(path)
        yield
    user.visit("/suites")
    user.page.locator(".main a").first.click()
    yield
    user.click("link", f"History of {case}")
    yield
    user.click("link", "What changed between the two runs")
    yield
    user.page.locator(".pair a").last.click()
    yield


def test_a_new_user_finds_last_nights_failure_and_its_first_bad_commit(user):
    user.click("link", re.compile("fail breaks"))
    onset = user.page.locator(".onset")
    expect(onset.get_by_role("heading")).to_contain_text("First failed at commit c0ffee2")
    expect(onset).to_contain_text("last run without it was at commit c0ffee1")
    assert badges(user.page) == ["fail", "fail", "fail", "pass", "pass"]

    user.click("link", "What changed between the two runs")
    expect(user.page.get_by_role("row", name="label commit")).to_contain_text("c0ffee1c0ffee2")
    expect(user.page.locator("main")).to_contain_text("first differ in step 0, conv")
    assert user.page.locator(".pair .badge").all_text_contents() == ["pass", "fail"]
    assert user.clicks <= 5


def test_a_case_that_still_passes_shows_where_it_drifted(user):
    open_history(user, "drifts")
    expect(user.page.locator(".onset")).to_contain_text("First drifted at commit c0ffee3")
    assert badges(user.page) == ["pass"] * 5
    heights = (
        user.page.locator("figure")
        .first.locator("circle")
        .evaluate_all("marks => marks.map(mark => mark.getBoundingClientRect().y)")
    )
    assert max(heights[3:]) < min(heights[:3])

    open_history(user, "steady")
    expect(user.page.locator("main")).to_contain_text("no figure has drifted. Runs searched: 5")


def test_the_list_of_runs_is_filtered_by_its_form(user):
    assert len(badges(user.page)) == 20
    user.page.get_by_label("Result").select_option("fail")
    user.click("button", "Filter")
    expect(user.page.locator(".list .badge")).to_have_text(["fail"] * 3)
    user.page.get_by_label("Labels").fill("branch=main, commit=c0ffee3")
    user.page.keyboard.press("Enter")
    expect(user.page.locator(".list .badge")).to_have_text(["fail"])

    for query, count in [
        ("model=steady.onnx", 5),
        ("suite=nightly&result=no_verdict", 1),
        ("result=passed", 16),
        ("suite=other", 0),
    ]:
        user.visit(f"/?{query}")
        assert len(badges(user.page)) == count, query
    assert user.visit("/?label=main").status == 400
    expect(user.page.locator(".refusal")).to_contain_text("NAME=VALUE")


def test_a_suite_shows_its_gate_its_cases_and_its_files(user):
    user.click("link", "Suites")
    expect(user.page.locator(".list .badge")).to_have_text(["fail"] * 3 + ["pass"] * 2)
    user.visit("/suites?result=pass&label=commit%3Dc0ffee0")
    assert badges(user.page) == ["pass"]
    user.visit("/suites")
    user.click("link", "nightly")
    expect(user.page.locator(".list .badge")).to_have_text(["fail", "no verdict", "pass", "pass"])
    with user.page.expect_download() as download:
        user.click("link", "JUnit")
    [suite] = JUnitXml.fromfile(download.value.path())
    assert (suite.tests, suite.failures) == (4, 1)


def test_the_zoo_is_green_only_where_a_side_was_checked_and_right(user):
    user.click("link", re.compile("^Zoo$"))
    expect(user.page.locator("thead code")).to_have_text(sorted(SIDES))
    rows = user.page.locator(".grid tbody tr").all()
    assert {
        row.locator("th").inner_text(): row.locator(".badge").all_text_contents() for row in rows
    } == {
        "breaks.onnx": ["fail", "pass"],
        "drifts.onnx": ["pass", "pass"],
        "overflows.onnx": ["no verdict", "no verdict"],
        "steady.onnx": ["pass", "pass"],
    }
    assert set(user.page.locator(".badge.pass").all_text_contents()) == {"pass"}
    user.click("link", "vgg16_bn")
    expect(user.page.get_by_label("model", exact=True)).to_have_value("vgg16_bn")


def test_a_fault_stands_in_the_zoo_until_its_side_is_checked_again(server, tmp_path):
    def words():
        return re.findall(r'class="badge \w+">([^<]+)', fetch(server, "/zoo?suite=standing")[1])

    for settings, expected in [
        ({"inject": FAULT}, ["fail", "pass"]),
        ({"lr": 1e38, "steps": 3}, ["fail", "no verdict"]),
        ({}, ["pass", "pass"]),
    ]:
        run_suite(server, tmp_path, {"case": settings}, name="standing")
        assert words() == expected


BROKEN = {"inject": FAULT}
ACCEPT = ("--baseline-branch=main", "--fail-on=new")


@pytest.mark.parametrize(
    "runs",
    [
        [("c3", BROKEN, *ACCEPT), ("c4", BROKEN)],
        [("c3", BROKEN), ("c1", {}), ("c4", BROKEN)],
        [("c3", {"mode": "inference"}), ("c4", BROKEN)],
    ],
    ids=["tolerated", "retried", "inference"],
)
def test_a_run_that_cannot_clear_a_fault_does_not_move_its_first_commit(server, tmp_path, runs):
    name = tmp_path.name
    for commit, settings, *flags in [("c1", {}), ("c2", BROKEN), *runs]:
        run_suite(server, tmp_path, {"case": settings}, *flags, name=name, commit=commit)
    latest = next(iter(server.states("--suite", name)))
    text = re.sub(r"<.*?>", "", fetch(server, f"/runs/{latest}/history")[1])
    assert "First failed at commit c2" in text
    assert "without it was at commit c1" in text


def test_a_long_list_has_pages(server, tmp_path):
    run_suite(server, tmp_path, {f"case{index}": {} for index in range(51)}, name="long")
    first = fetch(server, "/?suite=long")[1]
    second = fetch(server, "/" + html.unescape(re.search(r'href="(.*)" rel="next"', first)[1]))[1]
    assert [len(set(re.findall(r'id="run-(\w+)', text))) for text in (first, second)] == [50, 1]
    assert 'rel="next"' not in second


def test_a_run_is_watched_cancelled_and_run_again(browser, server):
    with (
        logged_in(browser, server) as user,
        start_compare(server=server.address, **TINY, **ENDLESS),
    ):
        expect(user.page.locator(".list progress")).to_be_visible()
        user.page.locator(".main a").first.click()
        expect(user.page.get_by_role("status")).to_contain_text("step")
        first = user.page.url
        user.click("button", "Cancel")
        expect(user.page.locator("h1 .badge")).to_have_text("cancelled")
        expect(user.page.locator("main")).to_contain_text("no verdict and no report")

        user.click("button", "Run again")
        expect(user.page.get_by_role("button", name="Cancel")).to_be_visible()
        assert user.page.url != first
        # Someone else ends it.
        assert server.runs("cancel", user.page.url.rpartition("/")[2]).stdout
        expect(user.page.locator("h1 .badge")).to_have_text("cancelled")


def test_running_a_case_again_repeats_its_work_and_leaves_its_history(browser, server, tmp_path):
    run_suite(server, tmp_path, {"again": {"inject": FAULT}}, name="repeated", commit="abc")
    with logged_in(browser, server) as user:
        user.click("link", "again.onnx")
        first = user.report()
        user.click("button", "Run again")
        user.page.wait_for_url(lambda url: first["run_id"] not in url)
        second = user.report()
        assert second["inputs_digest"] == first["inputs_digest"]
        assert second["reason"] == first["reason"]
        user.visit(f"/runs/{first['run_id']}/history")
        assert badges(user.page) == ["fail"]


def test_a_suite_is_watched_and_cancelled(browser, server):
    save_network(Path("net.onnx"))
    endless = {"model": TINY["model"], "image-size": 32, **ENDLESS}
    models = [{"model": "net.onnx"}, endless, {"model": "net.onnx", "name": "last"}]
    suite = {"name": "slow", "sides": ["onednn", "onednn:layout=nchw"], "models": models}
    Path("suite.yaml").write_text(yaml.safe_dump(suite))
    command = ["zooparity", "suite", "suite.yaml", "--server", server.address]
    with logged_in(browser, server) as user:
        user.visit("/suites?name=slow")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            user.click("link", "slow")
            expect(user.page.locator(".list .badge")).to_have_text(["pass", "running", "queued"])
            expect(user.page.locator("h1 .badge")).to_have_text("running")
            user.click("button", "Cancel")
            expect(user.page.locator("h1 .badge")).to_have_text("no verdict")
            assert badges(user.page) == ["no verdict", "no verdict", "pass"]
        assert client.returncode == 3


def test_a_live_page_keeps_the_focus_and_says_when_it_is_out_of_date(browser):
    with Server() as server, logged_in(browser, server) as user:
        compare(server=server.address, **TINY)
        user.page.reload()
        link = user.page.locator(".main a").first.get_attribute("href")
        user.page.locator(".main a").focus()
        compare(server=server.address, **TINY)
        expect(user.page.locator(".list .badge")).to_have_count(2)
        expect(user.page.locator(":focus")).to_have_attribute("href", link)
        server.end(signal.SIGTERM)
        expect(user.page.get_by_role("alert")).to_contain_text("out of date")


def test_users_text_stays_text(browser, server, tmp_path):
    case = MARKUP.replace("'", "")
    for settings in ({}, {"inject": FAULT}):
        done = run_suite(server, tmp_path, {case: settings}, name=MARKUP, commit=MARKUP)
        assert done.returncode in (0, 1), done.stderr
    with logged_in(browser, server) as user:
        showing = 0
        for _ in all_pages(user, case):
            user.page.wait_for_load_state()
            assert user.page.locator("img").count() == 0
            assert user.page.locator(".bar").count() == 1
            showing += MARKUP in user.page.locator("main").inner_text()
        assert showing == 7
        for path, name in [("/?model=", "Model"), ("/new?batch=", "batch"), ("/diff?after=", "To")]:
            user.visit(path + "%22%3E%3Cimg%20src=x%3E")
            expect(user.page.get_by_role("textbox", name=name)).to_have_value('"><img src=x>')
    assert fetch(server, "/?model=%FF")[0] == 400


def test_every_page_fits_a_phone_and_follows_dark_mode(browser, nights):
    measure = """() => ({
      overflow: document.documentElement.scrollWidth - innerWidth,
      paper: getComputedStyle(document.body).backgroundColor,
      nameless: [...document.querySelectorAll(
        "input:not([type=hidden], [type=file]), select, textarea")]
        .filter((control) => !control.labels.length && !control.ariaLabel).length,
    })"""
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    with logged_in(browser, nights, **phone) as user:
        for _ in all_pages(user, "breaks"):
            user.page.wait_for_load_state()
            expected = {"overflow": 0, "paper": "rgb(20, 23, 28)", "nameless": 0}
            assert user.page.evaluate(measure) == expected, user.page.url


def test_a_script_gets_errors_as_text_and_a_browser_as_a_page(nights):
    assert fetch(nights, "/runs/none") == (404, "there is no run 'none'\n")
    status, page = fetch(nights, "/runs/none", Accept="text/html")
    assert (status, "<h1>Not found</h1>" in page) == (404, True)
    assert fetch(nights, "/diff?before=none&after=none")[0] == 404
    assert fetch(nights, "/suites/none/cancel", b"")[0] == 404
    assert fetch(nights, "/assets/0/top.html")[0] == 404
    [suite] = re.findall(r'id="suite-(\w+)', fetch(nights, "/suites?label=commit=c0ffee0")[1])
    assert json.loads(fetch(nights, f"/suites/{suite}/result.json")[1])["suite"] == "nightly"
