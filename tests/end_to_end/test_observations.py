"""A 16-bit sum that was rounded early passes, and shows wherever the verdict does."""

import json
from pathlib import Path

import pytest
from browser import chromium, opened
from driver import compare, entries, zooparity

SIDES = ("onednn", "reference:dtype=f16")
# The stem's sums are short, so holding them in 16 bits costs little.
RUN = {
    "model": "every_layer",
    "image_size": 16,
    "steps": 2,
    "inject": "narrow-accumulator:layer=stem.conv",
}
LINE = "stem.conv, forward, on reference:dtype=f16"


def test_it_passes_and_the_verdict_and_the_summary_say_so():
    result = compare(SIDES, **RUN)
    assert result.code == 0, result.output
    [observation] = result.report["observations"]
    assert (observation["side"], observation["layer"]) == (1, "stem.conv")
    assert 2**-11 / 2 < observation["relative_error"] < 4 * 2**-11
    assert observation["ratio"] > 1
    assert len(entries(result.report, "audits", rounded_early=True)) == RUN["steps"]
    assert "rounded early" in result.report["reason"]
    assert not result.report["reason"].startswith("all ")
    assert LINE in result.output


def test_strict_sums_make_it_a_finding_whose_reproducer_replays_and_shrinks():
    result = compare(SIDES, **RUN, strict_sums=True)
    assert (result.code, result.report["observations"]) == (1, [])
    assert result.report["findings"][0]["kind"] == "FINDING_KIND_REDUCED_PRECISION"
    assert " --strict-sums" in result.output
    file = min(Path("zooparity-reproducers").iterdir())
    assert zooparity("replay", file, "--shrink", "--reproducers", "small").returncode == 1
    [smallest] = Path("small").iterdir()
    assert smallest.stat().st_size < file.stat().st_size
    assert zooparity("replay", smallest).returncode == 1


@pytest.mark.parametrize(
    "fault", [f"scaled-output:factor={1 + 2**-11}", "stray-element:factor=0.01"]
)
def test_another_fault_of_that_size_fails(fault):
    result = compare(SIDES, **{**RUN, "inject": f"{fault},layer=stem.conv"})
    assert (result.code, result.report["observations"]) == (1, [])
    assert result.report["findings"][0]["relative_error"] < 4 * 2**-11


def test_a_suite_shows_it_in_each_of_its_outputs():
    suite = {"name": "nightly", "sides": SIDES, "batch": 2, "image-size": 16}
    suite |= {"inject": RUN["inject"], "models": [RUN["model"]]}
    Path("suite.yaml").write_text(json.dumps(suite))
    done = zooparity("suite", "suite.yaml", "--junit", "out.xml", "--markdown", "out.md")
    assert done.returncode == 0, done.stdout + done.stderr
    for text in (done.stdout, Path("out.xml").read_text(), Path("out.md").read_text()):
        assert f"observation: {LINE}" in text
    Path("suite.yaml").write_text(json.dumps(suite | {"strict-sums": True}))
    assert zooparity("suite", "suite.yaml").returncode == 1


def test_the_page_lists_it():
    compare(SIDES, **RUN, html="report.html")
    with chromium() as browser, opened(browser, Path("report.html").absolute().as_uri()) as page:
        text = page.locator("#observations").inner_text()
    assert "1 observation" in text
    assert "stem.conv, forward output" in text
