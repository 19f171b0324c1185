"""What a report says of time. Only its bookkeeping is tested here; speed is a benchmark's job."""

import json
from pathlib import Path

import pytest
from driver import TINY, compare, entries, repeatable, zooparity


@pytest.fixture(scope="module")
def profiled():
    return compare(**TINY, steps=3, repeat=2, profile=True)


def test_the_stages_add_up_to_the_run_and_each_step_holds_its_kernels(profiled):
    timings = profiled.report["timings"]
    stages = {stage["name"]: stage["seconds"] for stage in timings["stages"]}
    assert sum(stages.values()) == pytest.approx(timings["total_seconds"], rel=0.01)
    assert {"side 0: kernels", "side 1: kernels", "judge: auditing convolution"} <= set(stages)
    kernels = [side["step_seconds"] for side in profiled.report["sides"]]
    for whole, *sides in zip(timings["step_seconds"], *kernels, strict=True):
        assert 0 < min(sides) < sum(sides) < whole
    assert len(timings["step_seconds"]) == 3
    assert 0 < 3 * timings["repeated_step_seconds"] < timings["total_seconds"]


def test_each_audited_layer_and_phase_has_a_time(profiled):
    def keys(items):
        return {(item["layer"], item["op"], item["phase"]) for item in items}

    for index, side in enumerate(profiled.report["sides"]):
        audited = keys(entries(profiled.report, "audits", side=index))
        # One kernel of a batch norm gives the results of both backward phases.
        untimed = {(op, phase) for _, op, phase in audited - keys(side["layer_times"])}
        assert untimed == {("batch_norm", "PHASE_BACKWARD_WEIGHTS")}
        assert 0 < sum(time["seconds"] for time in side["layer_times"]) <= min(side["step_seconds"])


def test_a_profile_is_printed_only_when_asked_for_and_changes_no_result(profiled):
    plain = compare(**TINY, steps=3, repeat=2)
    for text in (
        "Where the time went:",
        "a bare step of side 1",
        "The slowest layers:",
        "--profile",
    ):
        assert text in profiled.output
        assert text not in plain.output
    assert all(side["bare_step_seconds"] > 0 for side in profiled.report["sides"])
    assert all(side["bare_step_seconds"] == 0 for side in plain.report["sides"])
    assert repeatable(plain.report) == repeatable(profiled.report)


def test_a_side_that_crashed_is_profiled_without_another_step():
    result = compare(**TINY, profile=True, inject="sticky-fault")
    assert [finding["kind"] for finding in result.report["findings"]] == ["FINDING_KIND_CRASHED"]
    assert "Where the time went:" in result.output
    assert "a bare step" not in result.output


def test_a_diff_names_a_layer_that_slowed_down(profiled):
    before, after = Path("before.json"), Path("after.json")
    before.write_text(json.dumps(profiled.report))
    slowed = json.loads(before.read_text())
    time = slowed["sides"][1]["layer_times"][7]
    time["seconds"] = 100
    after.write_text(json.dumps(slowed))
    [row] = [
        row
        for row in zooparity("runs", "diff", before, after).stdout.splitlines()
        if "100000.0 ms" in row
    ]
    assert row.split()[0] == time["layer"]
    assert "100000.0 ms" not in zooparity("runs", "diff", after, before).stdout
