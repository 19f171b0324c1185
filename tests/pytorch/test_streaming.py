"""A step that is judged while it runs gets the report that its whole trace would get."""

import base64
import copy
import json
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
import zooparity
from faulty import (
    Applies,
    ChangedOperators,
    around,
    behind_pytorchs_back,
    change_operators,
    placed,
    scaled_by,
    square,
)
from generated_kernels import forget_kernels, generated_kernels
from generated_kernels import scaled_by as scaling
from steps import audited
from test_compiled import assert_judged_one_by_one, network, of_kernels
from torch import nn
from torch.nn import functional
from zooparity._program import find_program
from zooparity.testing import assert_parity
from zooparity.torch import audit, compare
from zooparity.torch._capture import memory
from zooparity.torch._capture.memory import Memory
from zooparity.torch._live.recording import Recording
from zooparity.torch._streaming import judge, lane, staging, windows


def use_small_windows(set_attribute=setattr):
    set_attribute(windows, "FEWEST_BYTES", 1 << 16)
    set_attribute(windows, "GPU_WINDOW_BYTES", 1 << 18)
    set_attribute(lane, "MOST_BYTES_AHEAD", 1 << 19)
    set_attribute(windows, "WINDOW_BYTES_PER_CORE", (1 << 18) // windows._CORES)


class EmulatedStaging(staging.HostStaging):
    """The judge takes a file for the memory of its emulated GPU."""

    def __init__(self, device, size):
        super().__init__(size)
        handle = base64.b64encode(self.share["path"].encode()).decode()
        self.share = {"bytes": size, "handle": handle}


def use_judge(monkeypatch, folder, command):
    script = folder / "zooparity"
    script.write_text(f"#!/bin/sh\n{command}\n")
    script.chmod(0o700)
    monkeypatch.setattr(judge, "find_program", lambda: script)


@pytest.fixture(params=["cpu", "emulated", "cuda"])
def device(request, monkeypatch, tmp_path):
    use_small_windows(monkeypatch.setattr)
    torch.manual_seed(1)
    if request.param == "emulated":
        programs = Path(find_program()).parents[1] / "libexec/zooparity/tests"
        if not (programs / "judge_with_emulated_gpu").exists():
            pytest.skip("this installation has no test programs")
        use_judge(monkeypatch, tmp_path, f"exec {programs}/judge_with_emulated_gpu --live")
        monkeypatch.setattr(judge, "staging_on", EmulatedStaging)
        # A GPU does not say at once whether a tensor has changed.
        monkeypatch.setattr(memory, "_differs", lambda now, then: now.ne(then).any())
    elif request.param == "cuda":
        request.getfixturevalue("cuda")
    return "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture
def traces(monkeypatch):
    """The contents of each trace that is judged."""
    contents, close = [], Recording.close

    def noting(recording, *arguments):
        close(recording, *arguments)
        contents.append(recording.trace.read_bytes())

    monkeypatch.setattr(Recording, "close", noting)
    return contents


class Convolutional(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 3, groups=16),
            nn.GroupNorm(2, 16),
            nn.SiLU(),
            nn.ConvTranspose2d(16, 8, 2, 2),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(800, 50),
        )
        self.register_buffer("inputs", torch.randn(6, 3, 24, 24))
        self.register_buffer("labels", torch.randint(50, (6,)))

    def loss(self):
        return functional.cross_entropy(self(self.inputs), self.labels)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(300, 64, padding_idx=0), nn.LayerNorm(64)
        self.projection, self.head = nn.Linear(64, 128), nn.Linear(64, 300)
        self.register_buffer("tokens", torch.randint(300, (3, 49)))

    def loss(self):
        x = self.embedding(self.tokens[:, :-1])
        heads = self.projection(self.norm(x)).unflatten(2, (8, 16)).transpose(1, 2)
        query, key, value = heads[:, :4], heads[:, 4:6], heads[:, 6:]
        if not x.is_cuda or query.dtype != torch.float32:
            dropout = 0.1 * x.is_cuda
            y = functional.scaled_dot_product_attention(
                query, key, value, None, dropout, is_causal=True, enable_gqa=True
            )
        else:
            key, value = (each.repeat_interleave(2, 1) for each in (key, value))
            y = functional.scaled_dot_product_attention(query, key, value, None, 0.1, True)
        y = functional.dropout(functional.gelu(y.transpose(1, 2).flatten(2)), 0.2) + x[:, :1]
        logits = self.head(torch.cat([y[..., 32:], -y[..., :32]], 2) + x.select(1, 3)[:, None])
        return functional.cross_entropy(logits.flatten(0, 1), self.tokens[:, 1:].flatten())


def trained(model, device, dtype=None, changes=None, **keywords):
    """The report of one step of a copy."""
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    torch.manual_seed(2)
    with ChangedOperators(changes or {}), audit(**keywords) as result:
        with torch.autocast(device, dtype) if dtype else nullcontext():
            loss = model.loss()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    return result.report


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("make", [Convolutional, Decoder])
def test_a_streamed_step_has_the_audits_of_its_whole_trace(make, dtype, device, traces, tmp_path):
    model = make()
    whole = trained(model, device, dtype, record=tmp_path / "whole")
    streamed = trained(model, device, dtype)
    assert_parity(streamed)
    assert list(streamed.notes) == list(whole.notes)
    assert streamed.sides[0].coverage == whole.sides[0].coverage
    assert len(traces[1]) < len(traces[0]) / 2
    same_bits = 0
    for ours, theirs in zip(streamed.audits, whole.audits, strict=True):
        for field in ("layer", "phase", "tensor", "op", "basis", "precision", "outcome"):
            assert getattr(ours, field) == getattr(theirs, field)
        # Some kernels of a GPU do not repeat themselves.
        if ours.fingerprint == theirs.fingerprint and ours.by_bands == theirs.by_bands:
            same_bits += 1
            # The host picks its worst element by an estimate, which may be a quarter off.
            expected = pytest.approx(theirs.smallest_scale, rel=0.25, nan_ok=True)
            assert ours.smallest_scale == expected, ours
    assert same_bits > len(whole.audits) * (0.3 if device == "cuda" else 0.99)


@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
def test_a_gpu_passes_nearly_everything_and_the_host_audits_some_of_it_again(device):
    audits = [x for x in trained(Decoder(), device).audits if x.op in ("addcdiv", "sqrt", "lerp")]
    on_host = [each.op for each in audits if not each.on_gpu]
    assert len(audits) == 21
    assert 1 <= len(on_host) == len(set(on_host))


@pytest.mark.parametrize(
    ("make", "operator", "place"),
    [
        (Convolutional, "convolution", 0),
        (Convolutional, "convolution_backward", 1),
        (Convolutional, "native_group_norm_backward", 0),
        (Convolutional, "max_pool2d_with_indices_backward", 0),
        (Decoder, "addmm", 0),
        (Decoder, "embedding_dense_backward", 0),
        (Decoder, "nll_loss_backward", 0),
        (Decoder, "select_backward", 0),
        (Decoder, "attention", 0),
        (Decoder, "attention_backward", 1),
    ],
)
def test_a_fault_is_found_as_in_the_whole_trace(make, operator, place, device, tmp_path):
    kernel = "efficient_attention" if device == "cuda" else "flash_attention_for_cpu"
    name = operator.replace("attention", f"_scaled_dot_product_{kernel}")
    model, changes = make(), {name: scaled_by(1.02, place)}
    whole = trained(model, device, None, changes, record=tmp_path / "whole")
    streamed = trained(model, device, None, changes)
    assert streamed.verdict == zooparity.VERDICT_FAIL
    assert placed(streamed) == placed(whole)
    assert [x.tensor for x in streamed.findings] == [x.tensor for x in whole.findings]


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
def test_a_gpu_judges_compiled_kernels_as_the_host_does(device, dtype, monkeypatch, tmp_path):
    monkeypatch.setattr(windows, "_is_gpu", lambda _: True)
    monkeypatch.setattr(windows, "FEWEST_BYTES", 1 << 12)
    forget_kernels()
    model, inputs = network(device)
    compiled = torch.compile(model)

    def step(**keywords):
        torch.manual_seed(2)
        model.zero_grad()
        return audited(compiled, *inputs, dtype=dtype, **keywords)

    whole, streamed = step(record=tmp_path / "whole"), step()
    assert_judged_one_by_one(streamed)
    assert streamed.sides[0].coverage == whole.sides[0].coverage
    for ours, theirs in zip(streamed.audits, whole.audits, strict=True):
        for field in ("layer", "phase", "tensor", "op", "basis", "precision", "outcome"):
            assert getattr(ours, field) == getattr(theirs, field)
    assert sum(each.on_gpu for each in of_kernels(streamed)) > len(of_kernels(streamed)) / 3

    # Not all are found, since the gradient of the bias before a batch norm is only rounding.
    found = []
    for kernel in generated_kernels()[::3]:
        with kernel.spoiled(kernel.outputs[-1], scaling(1.05 if dtype else 1.001)):
            whole, streamed = (
                step(record=folder) for folder in (tmp_path / kernel.name[-99:], None)
            )
        assert placed(streamed) == placed(whole)
        found.append([each.implementation for each in streamed.findings[:1]] == [kernel.name])
    assert found.count(False) <= 1 < len(found)


def test_a_finding_in_an_early_window_gets_its_reproducer(device, tmp_path):
    changes = {"silu": scaled_by(1.01)}
    [finding] = trained(Convolutional(), device, None, changes, reproducers=tmp_path).findings
    assert "aten.silu" in (tmp_path / finding.reproducer).read_text()


def many_windows(x):
    for _ in range(12):
        x = (x * 1.01).sin()
    return x


def test_a_tensor_that_changes_between_two_windows_is_found(device):
    x = torch.randn(200, 100, device=device)
    with audit() as result:
        saved = x.exp()
        y = many_windows(x)
        row = saved.data[3, :2]
        behind_pytorchs_back(lambda: row.copy_(row.flip(0)))
        y + saved
    assert [kind for kind, *_ in placed(result.report)] == ["corrupted"]


def uses_indices_later(x):
    pooled, indices = functional.max_pool2d(x * 2, 2, return_indices=True)
    return functional.max_unpool2d(many_windows(pooled), indices, 2)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x, weight)
        return functional.linear(x, weight).float()

    @staticmethod
    def backward(context, dy):
        x, weight = context.saved_tensors
        return dy @ weight, dy.flatten(0, -2).T @ x.flatten(0, -2)


def reuses_a_cast(x):
    weight = torch.eye(32, device=x.device, requires_grad=True)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = many_windows(functional.linear(x, weight).float())
        return Product.apply(y, weight)


def writes_slices(x):
    x = x * 1
    for index in range(6):
        x[:, index] = many_windows(x[:, index + 1]) + x[:, 7].cumsum(1)
    return x


@pytest.mark.parametrize(
    "function",
    [
        uses_indices_later,
        reuses_a_cast,
        writes_slices,
        lambda x: many_windows(torch.atan2(many_windows(x), x + 5)),
        lambda x: many_windows(square(many_windows(x), 1)),
        lambda x: torch.compile(torch.cos, backend="aot_eager")(many_windows(x)),
        lambda x: many_windows(x.masked_fill(x > 1, -torch.inf).softmax(1)),
    ],
)
def test_what_a_later_check_needs_is_kept(function, device):
    x = torch.randn(2, 8, 32, 32, device=device, requires_grad=True)
    with audit() as result:
        many_windows(function(x)).sum().backward()
    assert_parity(result.report)


def test_a_wrong_custom_gradient_is_found_between_windows(device):
    model, x = around(Applies(lambda x: square(many_windows(x), 1.01, device == "cuda")))
    with audit() as result:
        many_windows(model.to(device)(x.to(device).repeat(8, 1, 1, 1))).sum().backward()
    assert not result.report.findings
    assert "not the derivative" in result.report.reason


def test_the_copies_do_not_grow_with_the_length_of_the_step(device, monkeypatch):
    held, release_except = [], Memory.release_except

    def noting(memory, versions):
        held.append(sum(each.nbytes for each in memory._with_copies))
        release_except(memory, versions)

    monkeypatch.setattr(Memory, "release_except", noting)
    x = torch.randn(100, 100, device=device)
    with audit() as result:
        for _ in range(10):
            x = many_windows(x)
    assert_parity(result.report)
    assert len(result.report.audits) == 240
    assert max(held) < 30 * x.nbytes


@pytest.mark.parametrize("device", ["emulated", "cuda"], indirect=True)
@pytest.mark.parametrize("allowed", [1 << 20, 1 << 30])
def test_a_gpus_step_runs_ahead_of_a_slow_judge_as_far_as_memory_allows(
    allowed, device, monkeypatch
):
    held, after_operator = [], windows.Windows.after_operator

    def noting(own):
        after_operator(own)
        held.append(own._recorder.memory.bytes_held)

    monkeypatch.setattr(windows.Windows, "after_operator", noting)
    monkeypatch.setattr(windows, "_is_gpu", lambda _: True)
    monkeypatch.setattr(lane, "_bytes_ahead_on", lambda _: allowed)
    monkeypatch.setattr(judge.LiveJudge, "has_answered", lambda _: False)
    x = torch.randn(100, 100, device=device)
    with ChangedOperators({"cos": scaled_by(1.01)}), audit() as result:
        for index in range(10):
            x = many_windows(x.cos() if index == 4 else x)
    assert [each.op for each in result.report.findings] == ["cos"]
    assert len(result.report.audits) == 241
    assert sum(each.on_gpu for each in result.report.audits) > 230
    least = min(allowed, 240 * x.nbytes)
    assert least <= max(held) < least + 3 * windows.GPU_WINDOW_BYTES


@pytest.mark.parametrize("requests", ["", "1 2 3"])
def test_a_step_whose_judge_is_lost_is_kept_whole(requests, monkeypatch, tmp_path):
    use_small_windows(monkeypatch.setattr)
    relay = f'for _ in {requests}; do read -r line; printf "%s\\n" "$line"; done'
    use_judge(monkeypatch, tmp_path, f"{relay} | {find_program()} judge")
    report = trained(Convolutional(), "cpu", None, {"addmm": scaled_by(1.01)})
    assert placed(report) == [("wrong", 0, "10", "forward")]
    assert report.sides[0].coverage.operations_share == 1
    assert any("could not be judged while it ran" in note for note in report.notes)


def test_a_trace_that_lacks_tensors_is_not_set_against_another(monkeypatch, traces, tmp_path):
    use_small_windows(monkeypatch.setattr)
    trained(Convolutional(), "cpu")
    (tmp_path / "streamed").write_bytes(traces[0])
    command = [find_program(), "compare", *[f"--backend=trace:{tmp_path}/streamed"] * 2]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 2
    assert "lacks the tensors of operations that passed" in run.stderr


def test_the_live_judge_answers_a_bad_window_with_its_cause():
    tensor = {"type": "DATA_TYPE_F32", "shape": [1 << 20]}
    window = {"program": {"tensors": [tensor]}, "placements": [{"strides": [1]}]}
    memory = staging.HostStaging(4096)
    requests = [{"window": window}, {"share": memory.share}, {"window": window}, {"other": 1}]
    text = "".join(f"{json.dumps(each)}\n" for each in requests)
    replies = subprocess.check_output([find_program(), "judge"], input=text, text=True)
    memory.close()
    failures = [json.loads(line)["failure"] for line in replies.splitlines()]
    assert failures[:2] == ["no memory is shared", ""]
    assert "do not lie in a buffer" in failures[2]
    assert "other" in failures[3]


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_a_side_that_runs_alone_is_streamed_too(kind, request, tmp_path):
    def setup():
        from zooparity.torch._streaming import retention, windows

        windows.FEWEST_BYTES = windows.GPU_WINDOW_BYTES = windows.WINDOW_BYTES_PER_CORE = 1 << 12
        release = retention.Retention.release
        retention.Retention.release = lambda *each: (release(*each), (tmp_path / "mark").touch())
        change_operators({"tanh": scaled_by(1.01)})

    if kind == "cuda":
        request.getfixturevalue("cuda")
    report = compare(*around(nn.Tanh()), devices=[kind], setup=setup, steps=2, reproducers=tmp_path)
    assert (tmp_path / "mark").exists()
    assert set(placed(report)) == {("wrong", 0, "middle", "forward")}
    assert report.findings[0].reproducer
