"""`zooparity sweep`, as its users run it."""

import json
import shlex
from pathlib import Path

import pytest
from driver import zooparity
from onnx_models import save_with_external_data, small_classifier

ONE_SETTING = "onednn:isa=auto,layout=auto,threads=1"


def sweep(*arguments, seed=1):
    done = zooparity("sweep", "--seed", seed, "--json", "-", *arguments)
    return done.returncode, json.loads(done.stdout), done.stderr


def test_each_implementation_of_a_model_is_scored(server):
    model = ["--model", "resnet18_v1", "--batch", 2, "--image-size", 32, "--mode", "inference"]
    code, report, text = sweep(
        *model, "--backend", ONE_SETTING, "--server", server.address, "--all"
    )
    assert (code, report["format_version"]) == (0, 1)
    convolutions = [row for row in report["implementations"] if row["op"] == "convolution"]
    assert len(convolutions) >= 3
    [slowest] = [row for row in convolutions if row["implementation"] == "ref:any"]
    # The model's 20 convolutions have 11 shapes.
    assert slowest["trials"] == 11
    assert 0 < slowest["worst_ratio"] < 1
    assert "stem.conv" in text
    assert "time / best" in text


def test_a_model_file_is_uploaded_with_its_external_data(server):
    model = save_with_external_data(small_classifier(), Path("net.onnx"))
    code, report, _ = sweep("--model", model, "--backend", ONE_SETTING, "--server", server.address)
    assert code == 0
    assert "conv" in {trial["layer"] for trial in report["trials"]}


def test_the_same_seed_draws_the_same_layers():
    def scores(*seed):
        done = zooparity(
            "sweep", "--random", "--layers", 6, "--backend", ONE_SETTING, "--json", "-", *seed
        )
        rows = json.loads(done.stdout)["implementations"]
        return sorted((row["op"], row["implementation"], row["worst_ratio"]) for row in rows)

    assert scores("--seed", 5) == scores("--seed", 5) != scores("--seed", 6)


@pytest.mark.parametrize(
    ("kinds", "some", "others"),
    [
        (["attention"], {"attention"}, set()),
        (["norm"], {"layer_norm"}, {"rms_norm", "group_norm", "batch_norm", "relu"}),
        (["pooling", "attention"], {"attention", "max_pool"}, {"average_pool"}),
    ],
)
def test_only_the_kinds_that_are_asked_for_are_drawn(kinds, some, others):
    flags = [word for kind in kinds for word in ("--kind", kind)]
    _, report, _ = sweep("--random", "--layers", 8, "--backend", "reference", *flags)
    assert some <= {row["op"] for row in report["implementations"]} <= some | others


def test_a_real_bug_is_found_once_and_its_reproducer_replays():
    side = "onednn:isa=avx2,layout=nhwc,threads=1"
    _, report, text = sweep("--random", "--layers", 60, "--backend", side, seed=4)
    if not report["sides"] or report["sides"][0]["environment"]["library"] != "oneDNN 3.13.4":
        pytest.skip("only that release, with AVX2, is known to have the bug")
    [bug] = [bug for bug in report["bugs"] if bug["trial"]["implementation"] == "jit_1x1:avx2"]
    assert (bug["trial"]["phase"], bug["traits"]) == ("PHASE_BACKWARD_WEIGHTS", ["strided"])
    assert f"zooparity replay {shlex.quote(bug['reproducer'])}" in text
    assert zooparity("replay", bug["reproducer"]).returncode == 1
    assert zooparity("replay", bug["reproducer"], "--implementation", "ref:any").returncode == 0


@pytest.mark.usefixtures("gpu")
def test_a_transform_that_cudnn_does_not_declare_raises_no_alarm():
    model = ["--model", "mobilenet0.25", "--batch", 1, "--image-size", 32, "--mode", "inference"]
    code, report, text = sweep(*model, "--backend", "cudnn:layout=nchw,math=fp32")
    assert code == 0, text
    assert any(row["implementation"].endswith(":presumed_fft") for row in report["implementations"])


def test_a_backend_that_cannot_run_gives_no_verdict(has_gpu):
    if has_gpu:
        pytest.skip("there is a GPU")
    code, report, _ = sweep("--random", "--layers", 1, "--backend", "cudnn")
    assert (code, report["reason"]) == (3, "cudnn cannot run here")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either --model or --random"),
        (["--random", "--model", "resnet18_v1"], "excludes"),
        (["--random", "--backend", "mkl"], "unknown backend"),
        (["--random", "--backend", "onednn:isa=z80"], "cannot be 'z80'"),
        (["--random", "--kind", "lstm"], "--kind must be convolution, pooling"),
        (["--random", "--repeat", 0], "--repeat must be"),
        (["--model", "resnet18_v1", "--batch", 0], "--batch must be"),
    ],
)
def test_bad_requests_are_refused(arguments, complaint):
    done = zooparity("sweep", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
