"""A trace earns its pass: nothing in it is unchecked, and it did the work of the other sides."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, opened
from driver import CPU_SIDES, TINY, Server, compare, zooparity
from onnx_models import Model
from test_traces import judge, recorded, write_dense
from zooparity import BadRequestError, Client, testing, trace
from zooparity.v1.report_pb2 import VERDICT_INCONCLUSIVE, VERDICT_PASS, Report

X = np.float32([[-1, 2, 3]])


def write_steps(path, *runs, x=X, formula="x0 abs", reruns=(), **summary):
    """Each run is a list of steps, and a step lists the opaque operators that follow a formula."""
    with trace.Writer(path, **summary) as writer:
        writer.summary["side"]["reruns"] = reruns
        for steps in runs or [[[]]]:
            for number, operators in enumerate(steps):
                step = writer.step(number)
                y = step.result("first", "forward", "y", np.abs(x) if "abs" in formula else -x)
                step.operation("formula", [step.given("data", "x", x)], [y], formula=formula)
                for layer, family, implementation in operators:
                    z = step.result(layer, "forward", family, x)
                    step.operation("opaque", [y], [z], family=family, implementation=implementation)
                step.finish()
    return path


GATHER = "encoder.pick", "gather", "aten::gather"
CUSTOM = "head", "my::op", "my::op"
PRODUCT = "fc", "matrix_product", "aten::mm:cublas"


def test_an_unchecked_operation_is_no_pass_and_the_verdict_says_how_to_list_it():
    run = judge(write_steps("a.trace", [[GATHER, CUSTOM]]))
    assert (run.code, run.report["verdict"]) == (3, "VERDICT_INCONCLUSIVE")
    assert "gather (in encoder.pick), my::op (in head)" in run.output.splitlines()[0]

    advice = run.report["reason"].partition("give ")[2].partition(", or")[0]
    listed = zooparity("compare", "--backend=trace:a.trace", *shlex.split(advice))
    assert listed.returncode == 0
    assert listed.stdout.splitlines()[0].endswith("unchecked, as asked: gather, my::op")
    assert zooparity(*shlex.split(listed.stdout.splitlines()[-1])[1:]).returncode == 0


@pytest.mark.parametrize(
    ("operator", "lists", "does_not"),
    [
        (GATHER, ["gather", "aten::gather", "g*", "encoder.pick", "encoder"], ["enc", "pick"]),
        (CUSTOM, ["my::op", "my::*", "op", "head"], ["aten::op", "aten::*", "my"]),
        (PRODUCT, ["matrix_product", "mm", "aten::mm"], ["cublas", "bmm"]),
    ],
)
def test_the_names_that_list_an_operation(operator, lists, does_not):
    path = write_steps("a.trace", [[operator]])
    for pattern in lists + does_not:
        run = judge(path, unchecked=pattern)
        [entry] = run.report["sides"][0]["coverage"]["unchecked"]
        assert (run.code, entry["listed"]) == ((0, True) if pattern in lists else (3, False))


def test_listing_a_module_does_not_list_its_operator_elsewhere():
    run = judge(write_steps("a.trace", [[GATHER, ("tail", *GATHER[1:])]]), unchecked="encoder")
    assert (run.code, "gather (in tail)" in run.report["reason"]) == (3, True)


@pytest.mark.parametrize("runs", [[[[], [GATHER]]], [[[]], [[]], [[GATHER]]]], ids=["step", "run"])
def test_an_unchecked_operation_counts_wherever_it_comes(runs):
    path = write_steps("a.trace", *runs)
    run = judge(path)
    assert (run.code, "gather" in run.report["reason"]) == (3, True)
    listed = judge(path, unchecked="gather")
    assert (listed.code, "gather" in listed.report["reason"]) == (0, True)
    assert listed.report["sides"][0]["coverage"]["arithmetic_share"] == 0.5


def test_a_side_on_which_nothing_was_audited_cannot_be_listed_into_a_pass():
    with trace.Writer("a.trace") as writer:
        step = writer.step()
        step.operation("opaque", [], [step.result("all", "forward", "y", X)])
        step.finish()
    run = judge("a.trace", unchecked="*")
    assert (run.code, "nothing was audited" in run.report["reason"]) == (3, True)


def test_a_module_that_could_not_be_compared_is_listed_only_by_the_request():
    rerun = {"layer": "block.norm", "reason": "it is noisy", "listed": True}
    write_steps("a.trace", reruns=[rerun])
    run = judge("a.trace")
    assert (run.code, "block.norm (it is noisy)" in run.report["reason"]) == (3, True)
    listed = judge("a.trace", unchecked="block")
    assert (listed.code, "the module block.norm" in listed.report["reason"]) == (0, True)


def test_each_client_lists_alike():
    path = write_dense("a.trace")
    with Server() as server, Client(server.address) as client:
        for unchecked, verdict in [([], VERDICT_INCONCLUSIVE), ("sort", VERDICT_PASS)]:
            report = client.compare(backend=f"trace:{path}", unchecked=unchecked, progress=False)
            assert report.verdict == verdict
            assert report.reason == judge(path, unchecked=unchecked or None).report["reason"]
        with pytest.raises(BadRequestError, match="--unchecked is empty"):
            client.compare(backend=f"trace:{path}", unchecked=["sort", ""], progress=False)
    for key, code in [("", 3), ("unchecked: [my::op, sort]\n", 0)]:
        Path("suite.yaml").write_text(
            f"{key}seed: 0\nsides: [trace:{path}]\nmodels: [{TINY['model']}]"
        )
        assert zooparity("suite", "suite.yaml").returncode == code


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ({}, {"formula": "x0 neg"}, "first (it has other operations"),
        ({}, {"x": np.nextafter(X, 9)}, "data (it has other inputs or weights"),
        ({"inputs_digest": "a"}, {"inputs_digest": "b"}, "had other inputs or weights"),
        ({"signatures": {"first": "a"}}, {"signatures": {"first": "b"}}, "other operations"),
    ],
    ids=["operations", "values", "digest", "signature"],
)
def test_traces_of_other_work_are_no_comparison(one, other, cause):
    paths = write_steps("a.trace", **one), write_steps("b.trace", **other)
    assert [judge(path, path).code for path in paths] == [0, 0]
    run = judge(*paths)
    assert (run.code, cause in run.report["reason"]) == (3, True)


def test_a_later_step_of_other_work_is_no_comparison():
    paths = write_steps("a.trace", [[], []]), write_steps("b.trace", [[], [GATHER]])
    run = judge(*paths, unchecked="gather")
    assert (run.code, "encoder.pick (it has other operations" in run.report["reason"]) == (3, True)


def convolution_and(activation, path):
    """The weights are the same each time."""
    model = Model()
    x = model.Conv("x", model.weight(4, 3, 3, 3, name="conv.weight"), name="conv")
    model.classify(getattr(model, activation)(x, name="activation"), 4)
    return model.save(path)


@pytest.mark.parametrize("side", ["onednn", "onednn:fuse=on", "reference"])
def test_two_models_with_the_same_weights_are_no_comparison(side):
    sizes = {"image_size": None, "classes": None}
    compare([side], model=convolution_and("Relu", "relu.onnx"), record="relu", **sizes)
    compare(["onednn"], model=convolution_and("Tanh", "tanh.onnx"), record="tanh", **sizes)
    assert judge("onednn", recorded(0, "relu")).code == 0
    for run in (
        judge(recorded(0, "tanh"), recorded(0, "relu")),
        judge("onednn", recorded(0, "relu"), model="tanh.onnx"),
    ):
        assert (run.code, "activation (it has other operations" in run.report["reason"]) == (
            3,
            True,
        )


def test_sides_with_other_settings_or_weights_are_no_comparison():
    compare(**TINY, record="kept")
    compare(**TINY, lr=0.5, record="other")
    run = judge(recorded(0), recorded(1, "other"))
    assert (run.code, "had another --lr than side 0" in run.report["reason"]) == (3, True)

    model = Model()
    model.classify("x", 3)
    compare(model=model.save("a.onnx"), image_size=None, classes=None, record="file")
    model.stored["fc.weight"] *= np.float32(1 + 1e-6)
    run = judge(CPU_SIDES[0], recorded(0, "file"), model=model.save("b.onnx"))
    assert (run.code, "had other inputs or weights" in run.report["reason"]) == (3, True)


def write_sides_that_differ():
    finding = trace.fault("wrong", "first", "forward", "it differs", op="module", other_side=0)
    for index, (name, faults) in enumerate([("cpu", []), ("npu", [finding])]):
        write_steps(name, side=name, faults=faults, comparison_id="one", side_index=index)


@pytest.mark.parametrize("order", [("cpu", "npu"), ("npu", "cpu")])
def test_sides_that_differ_are_both_named_and_neither_is_blamed(order):
    write_sides_that_differ()
    run = judge(*order, html="report.html", protobuf="report.bin")
    [finding] = run.report["findings"]
    assert (run.code, finding["other_side"]) == (1, order.index("cpu"))
    assert run.report["reason"].startswith("side 0 ({}) and side 1 ({}) differ".format(*order))
    title = run.report["findings"][0]["wording"]["title"]
    assert (title.startswith("different: side 0"), "step 0, first, forward" in title) == (
        True,
        True,
    )
    assert title in run.output
    with pytest.raises(AssertionError, match=r"different: side 0 \(...\) and side 1"):
        testing.assert_parity(Report.FromString(Path("report.bin").read_bytes()))
    with chromium() as browser, opened(browser, Path("report.html").resolve().as_uri()) as page:
        assert page.locator("#sides h3 .tag").all_inner_texts() == [
            "baseline",
            "differs",
            "differs",
        ]
        assert "The two sides differ" in page.locator("#cause").inner_text()


def test_one_of_two_sides_that_differ_is_neither_blamed_nor_passed_alone():
    write_sides_that_differ()
    run = judge("npu")
    assert (run.code, "a side whose trace is not here" in run.report["reason"]) == (3, True)


@pytest.mark.parametrize("kind", ["native", "pytorch"])
def test_the_traces_of_the_last_release_still_pass(kind, public_data):
    shutil.copytree(public_data.parent / "release_e6d0146" / kind, "kept")
    assert judge(recorded(0), recorded(1)).code == 0
    if kind == "native":
        assert judge("onednn", recorded(1)).code == 0


@pytest.mark.parametrize("mode", ["training", "inference"])
@pytest.mark.parametrize("side", ["reference:dtype=f16,fuse=on", "reference:dtype=bf16"])
def test_fusing_and_casting_do_not_make_another_model(side, mode):
    assert compare([side], model="every_layer", image_size=16, mode=mode, record="kept").code == 0
    for live in ("onednn", "onednn:fuse=on"):
        run = compare([live, f"trace:{recorded(0)}"], model=None, image_size=None)
        assert run.code == 0, run.output + run.errors


def test_traces_without_a_digest_must_be_given_the_same_values_in_every_step():
    def write(path, inputs, drift=0):
        state = np.float32([[1, 2, 3]])
        with trace.Writer(path) as writer:
            for number, x in enumerate(inputs):
                step = writer.step(number)
                given = [step.given("data", "x", x), step.given("sum", "state", state)]
                state = state + x
                state = np.nextafter(state, np.float32(np.inf)) if drift else state
                result = step.result("sum", "update", "state", state)
                step.operation("formula", given, [result], formula="x0 x1 + 1 *")
                step.finish()
        return path

    assert judge(write("a.trace", [X, X]), write("b.trace", [X, X], drift=1)).code == 0
    other = judge("a.trace", write("c.trace", [X, 2 * X]))
    assert (other.code, "in step 1" in other.report["reason"]) == (3, True)


def test_a_run_that_never_begins_leaves_no_earlier_trace():
    assert compare(["onednn"], record="kept", **TINY).code == 0
    assert compare(["cudnn:device=63"], record="kept", **TINY).code == 3
    assert not list(Path("kept").iterdir())


def test_traces_that_read_other_elements_or_change_their_inputs_in_a_repeat_do_not_pass():
    def write(path, pick, runs=(1,)):
        with trace.Writer(path) as writer:
            for factor in runs:
                x = np.float32([[1, 2], [3, 4]]) * factor
                step = writer.step()
                view = step.view(step.given("data", "x", x), pick(x))
                y = step.result("head", "forward", "y", -pick(x))
                step.operation("formula", [view], [y], formula="x0 neg")
                step.finish()
        return path

    first = write("first.trace", lambda x: x[0])
    assert judge(first, write("copy.trace", lambda x: x[0].copy(), runs=(1, 1))).code == 0
    other = judge(first, write("second.trace", lambda x: x[1]))
    assert (other.code, "other views" in other.report["reason"]) == (3, True)
    changing = judge(write("changing.trace", lambda x: x[0], runs=(1, 2)))
    assert (changing.code, "a repeat gives it" in changing.report["reason"]) == (3, True)


def test_a_step_that_was_not_finished_is_an_error():
    with pytest.raises(ValueError, match="finish"), trace.Writer("cut.trace") as writer:
        writer.step()
    assert judge("cut.trace").code == 2
