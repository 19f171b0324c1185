"""A finding's operation is saved, and runs again anywhere."""

import json
import shlex
from pathlib import Path

import pytest
from driver import REAL_BUGS, Server, compare, zooparity
from test_traces import STORED, judge

# oneDNN's issue 6035, in version 1 of the format. This file must open in every later release.
LIBRARY_BUG = Path(__file__).parent / "data/strided_1x1_format1.zpr"


def replay(file, *arguments):
    done = zooparity("replay", file, "--json", "-", *arguments)
    return done.returncode, json.loads(done.stdout), done.stderr


def saved_by(result):
    [command] = [line for line in result.output.splitlines() if line.startswith("zooparity replay")]
    return Path(shlex.split(command)[2])


@pytest.fixture
def reproducer(server, sides, tmp_path):
    fault = "wrong-border:layer=block.conv,phase=backward_data"
    folder = tmp_path / "it's new"
    return saved_by(
        compare(sides, server=server.address, model="every_layer", inject=fault, reproducers=folder)
    )


def test_it_fails_as_it_was_recorded_and_passes_on_healthy_sides(reproducer, sides):
    code, report, text = replay(reproducer)
    assert (code, report["sides"][0]["backend"]) == (1, sides[1])
    assert report["findings"][0]["pattern"] == "ERROR_PATTERN_BORDER"
    assert "planted again" in text

    code, report, text = replay(
        reproducer, "--backend", "reference", "--backend", "onednn:threads=1"
    )
    assert code == 0
    assert report["divergences"][0]["relative_l2"] < 1e-6
    assert "OMP_NUM_THREADS=1 benchdnn --conv --dir=BWD_D" in text
    assert "mb2_ic28oc28_ih20oh20kh3sh1ph1_iw20ow20kw3sw1pw1" in text


@pytest.mark.parametrize("file", sorted(REAL_BUGS.glob("*.zpr")), ids=lambda file: file.stem)
def test_the_reproducers_in_the_docs_run_on_the_reference(file):
    # That one's right result is beyond f16, which gives no verdict.
    expected = 3 if file.stem == "cudnn_lost_overflow" else 0
    assert replay(file, "--backend", "reference")[0] == expected


def test_shrinking_saves_the_smallest_shape_that_fails(server, reproducer):
    done = zooparity("replay", reproducer, "--shrink", "--server", server.address)
    assert done.returncode == 1
    assert "to   batch 1, channels 1, output channels 1, height 1, width 2" in done.stdout
    [smallest] = Path("zooparity-reproducers").iterdir()
    code, report, _ = replay(smallest, "--server", server.address)
    assert (code, report["findings"][0]["shape"]) == (1, ["1", "1", "1", "2"])


@pytest.mark.parametrize("side", ["onednn", "onednn:strict=on", "cudnn"])
def test_a_crash_is_saved_with_real_inputs(server, request, side):
    if side == "cudnn":
        request.getfixturevalue("gpu")
    fault = "sticky-fault:layer=offset.bn,phase=backward_data"
    file = saved_by(
        compare(("onednn", side), server=server.address, model="every_layer", inject=fault)
    )
    assert (
        replay(file, "--server", server.address)[1]["findings"][0]["kind"] == "FINDING_KIND_CRASHED"
    )
    code, report, _ = replay(file, "--server", server.address, "--backend", side)
    assert (code, [audit["trivial"] for audit in report["audits"]]) == (0, [False] * 6)


@pytest.mark.parametrize("fault", ["layout-race:layer=block.conv,rate=0.05", "swallowed-nan"])
def test_the_printed_command_fails_again(server, fault):
    flags = {"model": "every_layer", "image_size": 16, "until_fail": True, "inject": fault}
    command = compare(server=server.address, **flags).output.splitlines()[-1]
    assert zooparity(*shlex.split(command)[1:]).returncode == 1


def test_a_lone_strict_side_that_crashes_is_shrunk_and_saved(server):
    flags = ["--backend", "onednn:strict=on", "--inject", "overread", "--server", server.address]
    assert zooparity("replay", LIBRARY_BUG, "--shrink", *flags).returncode == 1
    assert len(list(Path("zooparity-reproducers").iterdir())) == 1


def test_benchdnn_is_given_the_layout_that_was_asked_for():
    """With one output channel, NHWC and NCHW are the same bytes but not the same kernel."""
    _, report, _ = replay(LIBRARY_BUG, "--backend", "onednn:isa=sse41,layout=nhwc,threads=1")
    assert "--stag=acdb --dtag=acdb mb1_ic2oc1" in report["sides"][0]["library_command"]


def test_a_state_folder_keeps_reproducers(tmp_path):
    with Server("--allow-injection", "--state", tmp_path / "state") as first:
        flags = {"model": "every_layer", "inject": "overrun", "no_reproducers": True}
        run_id = compare(server=first.address, **flags).report["run_id"]
    assert not Path("zooparity-reproducers").exists()
    with Server("--state", tmp_path / "state") as second:
        assert second.runs("show", run_id, "--reproducers", "kept").returncode == 1
    [file] = Path("kept").iterdir()
    assert replay(file)[1]["findings"][0]["kind"] == "FINDING_KIND_OVERRUN"


def test_a_folder_that_cannot_be_written_loses_no_verdict():
    Path("file").write_text("")
    result = compare(model="every_layer", inject="overrun", reproducers="file/below")
    assert (result.code, "file/below" in result.errors) == (1, True)


def test_a_processor_that_lacks_the_reproducers_type_says_so():
    fault = "scaled-output:side=1,layer=block.conv,phase=forward,factor=2"
    live = compare(["reference", "reference:dtype=bf16"], model="every_layer", inject=fault)
    code, report, _ = replay(saved_by(live), "--backend", "onednn:isa=sse41")
    assert (code, "bf16 only with AVX-512" in report["reason"]) == (3, True)


def test_the_first_format_still_replays():
    code, report, _ = replay(LIBRARY_BUG, "--backend", "reference")
    assert (code, [audit["layer"] for audit in report["audits"]]) == (0, ["suspect"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LIBRARY_BUG.read_bytes()[:-1], "cut short or damaged"),
        (LIBRARY_BUG.read_bytes().replace(b"\r\n", b"\n"), "not a reproducer"),
        (b'{"verdict": "VERDICT_FAIL"}', "not a reproducer"),
        (b"", "empty"),
    ],
    ids=["truncated", "converted", "report", "empty"],
)
def test_a_bad_file_is_refused_by_name(content, words):
    Path("bad.zpr").write_bytes(content)
    done = zooparity("replay", "bad.zpr")
    assert (done.returncode, "bad.zpr" in done.stderr, words in done.stderr) == (2, True, True)


def test_a_reproducer_is_uploaded_to_a_server(server):
    done = zooparity("replay", LIBRARY_BUG, "--backend", "reference", "--server", server.address)
    assert (done.returncode, "uploaded" in done.stderr) == (0, True)


@pytest.mark.parametrize("fault", ["wrong-border:layer=block.conv", "overrun", "bad-launch"])
def test_a_reproducer_is_a_trace_that_shows_its_finding_without_running(fault):
    live = compare(model="every_layer", inject=fault)
    again = judge(saved_by(live))
    found = [
        [each["kind"], each["layer"], each["phase"]]
        for each in (live.report["findings"][0], again.report["findings"][0])
    ]
    assert (again.code, found[0]) == (1, found[1])


def test_the_first_format_is_a_trace_too():
    [finding] = judge(LIBRARY_BUG).report["findings"]
    assert finding["layer"] == "suspect"


def test_a_trace_of_a_whole_side_is_not_replayed():
    done = zooparity("replay", STORED)
    assert (done.returncode, "--backend trace:FILE" in done.stderr) == (2, True)
