"""Windows change the memory that a run takes, and nothing in its report."""

from pathlib import Path

import pytest
from driver import CPU_SIDES, TINY, compare, zooparity

PAIRS = [
    ["onednn", "reference"],
    ["onednn", "onednn:fuse=on"],
    ["reference:fuse=on,dtype=bf16", "reference", "reference:dtype=f16"],
]
RESULTS = "findings", "observations", "audits", "divergences", "predictions", "outputs", "reason"
OF_SIDE = "losses", "tolerance_scores", "logits_relative_l2", "coverage", "repeatability"


def results_of(**flags):
    report = compare(**flags).report
    for finding in report["findings"]:
        # The name depends on the run's id.
        finding["reproducer"] = bool(finding.get("reproducer"))
    sides = [{key: side.get(key) for key in OF_SIDE} for side in report["sides"]]
    return {key: report[key] for key in RESULTS} | {"sides": sides}


@pytest.mark.parametrize("sides", PAIRS, ids=" ".join)
@pytest.mark.parametrize("model", ["every_layer", "mobilenetv2_0.25"])
def test_a_healthy_report_is_the_same(model, sides):
    flags = TINY | {"model": model, "sides": sides, "steps": 2, "repeat": 2, "momentum": 0.9}
    whole = results_of(window=0, keep_outputs=True, **flags)
    assert whole["audits"]
    assert whole["divergences"]
    assert not whole["findings"]
    for window in (1, 7):
        assert results_of(window=window, keep_outputs=True, **flags) == whole


def test_faults_and_their_reproducers_are_the_same():
    early = [
        f"scaled-output:side=1,layer=block{n}.depthwise.conv,phase=forward" for n in range(1, 6)
    ]
    late = "scaled-output:side=0,layer=stem.bn,phase=backward_data"
    flags = TINY | {"inject": [*early, late]}
    whole = results_of(window=0, reproducers="whole", **flags)
    assert [each["side"] for each in whole["findings"]] == [0, 1, 1, 1, 1, 1]
    assert results_of(window=4, reproducers="windows", **flags) == whole
    files = sorted(Path("windows").rglob("*.zpr"))
    assert len(files) == 4
    for file in files:
        assert zooparity("replay", file).returncode == 1


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("layout-race", "WRONG"),
        ("clobbered-input", "CORRUPTED"),
        ("overrun", "OVERRUN"),
        ("sticky-fault", "CRASHED"),
    ],
)
def test_a_fault_of_memory_is_placed_in_any_window(fault, kind):
    planted = f"{fault}:side=1,layer=block3.depthwise.conv,phase=forward"
    report = compare(window=2, repeat=2, inject=planted, reproducers="found", **TINY).report
    finding = report["findings"][0]
    assert (finding["side"], finding["layer"]) == (1, "block3.depthwise.conv")
    assert finding["kind"] == f"FINDING_KIND_{kind}"
    assert finding["frequency"]["failures"] == 2
    # A side that dies leaves no part of a step in the report.
    assert {each["side"] for each in report["audits"]} == ({0} if kind == "CRASHED" else {0, 1})
    assert bool(report["divergences"]) == (kind != "CRASHED")


@pytest.mark.parametrize(
    "flags",
    [{"record": "kept"}, {"explain": True}, {"sides": [CPU_SIDES[0], "onednn:strict=on"]}],
)
def test_what_needs_a_whole_step_refuses_windows(flags):
    result = compare(window=8, **(TINY | flags))
    assert result.code == 2
    assert "needs each step whole" in result.errors
