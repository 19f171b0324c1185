"""Traces: those of our own sides, and those that the Python writer makes for another framework."""

import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from driver import CPU_SIDES, TINY, Server, compare, entries, place, zooparity
from safetensors.numpy import load_file
from zooparity import trace
from zooparity.v1.report_pb2 import VERDICT_PASS, Report

STORED = Path(__file__).parent / "data/dense_format1.trace"


def judge(*paths, **flags):
    absent = dict.fromkeys(["model", "seed", "batch", "image_size", "classes"])
    sides = [path if path in CPU_SIDES else f"trace:{path}" for path in paths]
    return compare(sides, **{**absent, **flags})


def recorded(side, folder="kept"):
    return Path(folder, f"side-{side}.trace")


def write_dense(path, side="npu", error=0.0, runs=1, **summary):
    """A dense layer, an operation with no rule, and a mean. `error` strikes in the last run."""
    random = np.random.default_rng(1)
    batch, weight = (random.standard_normal(shape, np.float32) for shape in [(4, 9), (5, 9)])
    with trace.Writer(path, side=side, model="net", **summary) as writer:
        for run in range(runs):
            step = writer.step()
            output = batch @ weight.T * np.float32(1 + error * (run == runs - 1))
            x, w = step.given("data", "batch", batch), step.given("fc", "weight", weight)
            y = step.result("fc", "forward", "output", output)
            step.operation("dense", [x, w], [y])
            ordered = step.result("sort", "forward", "output", np.sort(output))
            step.operation("opaque", [y], [ordered], family="sort")
            mean = step.result("loss", "forward", "loss", output.mean(keepdims=True))
            step.operation("formula_sum", [step.view(y, output.T)], [mean], formula="x0 20 /")
            step.finish(loss=mean, logits=y)
    return path


def test_recorded_sides_are_judged_again_to_the_same_report(sides):
    live = compare(sides, **TINY, steps=2, record="kept")
    again = judge(recorded(0), recorded(1))
    assert (live.code, again.code) == (0, 0)
    for field in ("seed", "inputs_digest", "reason", "audits", "notes"):
        assert again.report[field] == live.report[field]
    assert again.report["sides"] == [{**side, "layer_times": []} for side in live.report["sides"]]
    distances = [
        [each["relative_l2"] for each in run.report["divergences"]] for run in (live, again)
    ]
    assert distances[0] == distances[1]
    assert live.report["reason"].endswith("this tested the libraries, and no framework")


@pytest.mark.parametrize("fault", ["scaled-output", "overrun", "clobbered-input", "bad-launch"])
def test_a_trace_keeps_its_finding(fault):
    live = compare(**TINY, inject=f"{fault}:side=1", record="kept")
    again = judge(recorded(0), recorded(1))
    assert (live.code, again.code) == (1, 1)
    found = [
        [(place(each), each["kind"]) for each in run.report["findings"]] for run in (live, again)
    ]
    assert found[0] == found[1]


def test_the_run_that_is_kept_is_the_first_that_fails():
    live = compare(**TINY, inject="scaled-output:rate=0.1", until_fail=True, record="kept")
    assert live.report["findings"][0]["frequency"]["runs"] > 1
    assert (
        place(judge(recorded(1)).report["findings"][0])[1:] == place(live.report["findings"][0])[1:]
    )


def test_a_side_that_runs_now_meets_one_that_was_recorded_alone():
    assert compare(CPU_SIDES[1:], **TINY, record="kept").code == 0
    mixed = judge(CPU_SIDES[0], recorded(0))
    assert (mixed.code, mixed.report["notes"]) == (0, [])
    assert mixed.report["audits"] == compare(**TINY).report["audits"]

    assert "would overwrite" in judge(CPU_SIDES[0], recorded(0), record="kept").errors
    other = judge(CPU_SIDES[0], recorded(0), batch=3)
    assert (other.code, "not recorded with this --batch" in other.errors) == (2, True)
    compare(**{**TINY, "seed": 2}, record="other")
    run = judge(recorded(0), recorded(0, "other"))
    assert (run.code, "had another --seed than side 0" in run.report["reason"]) == (3, True)


def test_a_suite_finds_a_trace_beside_its_file():
    compare(CPU_SIDES[1:], **TINY, record="ci")
    Path("ci/suite.yaml").write_text(
        f"sides: [onednn, trace:side-0.trace]\nmodels: [{TINY['model']}]"
    )
    assert zooparity("suite", "ci/suite.yaml").returncode == 0


def test_chosen_tensors_are_dumped_in_row_major_order():
    run = compare(("onednn:layout=nhwc", "reference"), **TINY, dump="stem.conv", dump_to="out")
    ours, exact = (load_file(f"out/side-{side}-step-0.safetensors") for side in (0, 1))
    assert {name.split("/")[0] for name in ours} == {"stem.conv"}
    name = "stem.conv/forward/output"
    [divergence] = entries(run.report, "divergences", layer="stem.conv", phase="PHASE_FORWARD")
    assert np.abs(ours[name] - exact[name]).max() == divergence["max_abs"]
    assert (ours[name].dtype, exact[name].dtype) == (np.float32, np.float64)

    mistyped = compare(**TINY, dump="stem.cnov")
    assert (mistyped.code, "matches no layer" in mistyped.errors) == (2, True)


def test_another_frameworks_trace_is_audited_and_its_coverage_stated():
    run = judge(write_dense("a.trace"), write_dense("b.trace", "tpu", error=1e-4))
    assert (run.code, [place(each) for each in run.report["findings"]]) == (
        1,
        [(1, 0, "fc", "PHASE_FORWARD")],
    )
    assert [side["backend"] for side in run.report["sides"]] == ["npu", "tpu"]
    [divergence] = entries(run.report, "divergences", layer="sort")
    assert divergence["relative_l2"] == pytest.approx(1e-4, rel=0.01)

    alone = judge("a.trace", unchecked="sort")
    assert alone.code == 0
    assert alone.report["sides"][0]["coverage"]["arithmetic_share"] == (360 + 20) / 400
    assert "unchecked: 1 of sort" in alone.output


def test_repeats_in_a_trace_tell_a_race_and_take_little_room():
    run = judge(write_dense("a.trace"), write_dense("b.trace", error=1e-3, runs=30))
    [finding] = run.report["findings"]
    assert (finding["kind"], finding["frequency"]["runs"]) == ("FINDING_KIND_FLAKY", 30)
    batch = np.random.default_rng(1).standard_normal((4, 9), np.float32)
    assert Path("b.trace").read_bytes().count(batch.tobytes()) == 1


def test_the_writer_needs_only_numpy():
    script = (
        "import runpy, sys; sys.modules.update(grpc=None, google=None, zooparity=None)\n"
        "import numpy as np\n"
        "with runpy.run_path(sys.argv[1])['Writer']('a.trace') as writer:\n"
        "    step = writer.step()\n"
        "    x = step.given('data', 'x', np.float16([-1, 2]))\n"
        "    step.operation('relu', [x], [step.result('relu', 'forward', 'y', [0.0, 2.0])])\n"
        "    step.finish()"
    )
    subprocess.run([sys.executable, "-c", script, trace.__file__], check=True)
    assert judge("a.trace").code == 0


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", ">i4", "uint32", "int64", "uint64"]
)
def test_whole_numbers_of_any_rank_are_stored_as_they_are_and_audited(dtype):
    a, b = np.random.default_rng(1).integers(0, 100, (2, 2, 3, 1, 2, 2, 3)).astype(dtype)
    for wrong in (False, True):
        y = np.maximum(a, b).astype(dtype)
        y.flat[-1] *= not wrong
        with trace.Writer("a.trace") as writer:
            step = writer.step()
            operands = step.given("data", "a", a), step.given("data", "b", b)
            result = step.result("max", "forward", "y", y)
            step.operation("formula", operands, [result], formula="x0 x1 max")
            step.finish()
        run = judge("a.trace", dump="max", dump_to="out")
        stored = load_file("out/side-0-step-0.safetensors")["max/forward/y"]
        assert (run.code, stored.dtype.name, stored.tolist()) == (wrong, y.dtype.name, y.tolist())
    assert run.report["findings"][0]["worst_at"] == ["1", "2", "0", "1", "1", "2"]


def test_a_trace_of_format_1_is_read():
    run = judge(STORED, unchecked="sort")
    assert (run.code, len(run.report["audits"]), run.report["comparison"]["model"]) == (0, 3, "net")


def test_a_server_takes_traces_and_writes_no_files():
    with Server() as server:
        traces = write_dense("a.trace"), write_dense("b.trace", "tpu")
        run = judge(*traces, unchecked="sort", server=server.address)
        assert server.states("--model", "net") == {run.report["run_id"]: "pass"}
        assert "zooparity_side_audited_arithmetic_ratio{" in server.metrics()
        refused = compare(**TINY, record="kept", server=server.address)
    assert (refused.code, Path("kept").exists()) == (2, False)


def test_a_trace_that_says_it_is_incomplete_is_no_pass():
    run = judge(write_dense("a.trace", gap="the battery is flat"))
    assert (run.code, "the battery is flat" in run.report["reason"]) == (3, True)


def test_a_program_that_starts_early_reads_nothing_until_it_is_told():
    command = ["zooparity", "compare", "--backend=trace:a.trace", "--after-input", "--protobuf=-"]
    command.append("--unchecked=sort")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        with pytest.raises(subprocess.TimeoutExpired):
            program.wait(1)
        write_dense("a.trace")
        report = Report.FromString(program.communicate(b"\n")[0])
    assert (program.returncode, report.verdict, len(report.audits)) == (0, VERDICT_PASS, 3)

    untold = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert (untold.returncode, untold.stdout) == (3, b"")


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "it is cut short"),
        (lambda data: data[: data.rindex(b"SUMM")], "its writer was never closed"),
        (lambda data: data + data, "it is damaged"),
        (lambda data: flipped(data, 50), "it is damaged, in the record at byte 32"),
        (lambda data: flipped(data, data.index(b"OPAQUE")), "it is damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "it is not a trace"),
        (lambda data: data[:8] + b"\2" + data[9:], "it has format 2"),
        (lambda data: data[:40] + b"\xff" * 8 + data[48:], "it is cut short"),
    ],
)
def test_a_damaged_trace_is_refused(damage, cause):
    Path("bad.trace").write_bytes(damage(STORED.read_bytes()))
    run = judge(write_dense("a.trace", error=1), "bad.trace")
    assert (run.code, run.report) == (2, None)
    assert "bad.trace" in run.errors
    assert cause in run.errors


def test_an_oversized_trace_is_refused_unread():
    with write_dense(Path("a.trace")).open("ab") as file:
        file.truncate(257 << 30)
    assert "over the limit of 256 GiB" in judge("a.trace").errors


def with_step_changed(change):
    data = STORED.read_bytes()
    start, end = data.index(b"STEP"), data.index(b"SUMM")
    step = json.loads(data[start + 16 : end].rstrip(b"\0"))
    change(step, step["program"]["tensors"], step["program"]["operations"])
    text = json.dumps(step).encode()
    record = struct.pack("<4sIQ", b"STEP", zlib.crc32(text), len(text)) + text
    Path("bad.trace").write_bytes(data[:start] + record + bytes(-len(text) % 16) + data[end:])
    return "bad.trace"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda step, tensors, _: tensors[0].update(shape=[10**6] * 3), "too large to audit"),
        (lambda step, tensors, _: tensors[0].update(shape=[5, 9]), "do not lie in a buffer"),
        (lambda step, tensors, _: tensors[0].update(shape=[4, 8]), "shapes do not fit together"),
        (lambda step, tensors, _: tensors[3].update(layer="fc"), "same layer, phase and name"),
        (lambda step, tensors, _: tensors[5].update(base=5), "a view must follow its base"),
        (lambda step, *_: step["placements"][0].update(offset=-1), "do not lie in a buffer"),
        (lambda step, *_: step["placements"][0].update(buffer=16), "do not lie in a buffer"),
        (lambda step, *_: step["program"].update(loss=99), "does not exist"),
        (lambda step, *_: step["implementations"][0].clear(), "states no precision"),
        (lambda *parts: parts[2][0].update(inputs=[0, 99]), "an input does not exist"),
        (lambda *parts: parts[2][0].update(attributes={"grups": 2}), "grups"),
        (lambda *parts: parts[2][2].update(attributes={"formula": "x0 x1 +"}), "its attributes"),
        (lambda step, _, ops: (ops.pop(), step["implementations"].pop()), "result of no operation"),
    ],
)
def test_a_trace_that_makes_no_sense_is_refused(change, cause):
    done = zooparity("compare", "--backend", f"trace:{with_step_changed(change)}")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
