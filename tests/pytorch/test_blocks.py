"""`with zooparity.torch.audit()`, in the process of these tests."""

import copy
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import zooparity
from driver import Server
from faulty import Applies, Corrupts, around, placed
from torch import nn
from zooparity.testing import assert_parity
from zooparity.torch import _activity, audit, compare
from zooparity.torch._capture.events import Event
from zooparity.torch._live import apart


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm, self.dropout = nn.Embedding(9, 8), nn.LSTM(8, 8), nn.Dropout()

    def forward(self, tokens):
        return self.dropout(self.lstm(self.embedding(tokens))[0])


def train(model, tokens):
    torch.manual_seed(2)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()


@pytest.mark.parametrize("can_fork", [True, False])
def test_a_block_passes_and_leaves_the_process_as_it_would_be(device, can_fork, monkeypatch):
    if not can_fork:
        # As on a machine that has a GPU.
        monkeypatch.setattr(apart, "_in_child", apart._on_new_thread)
    torch.manual_seed(1)
    plain, tokens = Recurrent(), torch.randint(9, (5, 3), device=device)
    audited, call = copy.deepcopy(plain).to(device), nn.Module.__call__
    train(plain.to(device), tokens)
    following = torch.rand(4)
    with audit() as result:
        train(audited, tokens)
    assert_parity(result.report)
    assert str(result.report).startswith("PASS: ")
    assert {"embedding", "lstm", "dropout"} <= {each.layer for each in result.report.audits}
    assert torch.equal(torch.rand(4), following)
    torch.testing.assert_close(audited.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert nn.Module.__call__ is call
    assert (torch.get_default_dtype(), torch.backends.mkldnn.enabled) == (torch.float32, True)


def test_a_fault_is_placed_at_its_side(device):
    model, x = around(Corrupts())
    second = copy.deepcopy(model).to(device)
    with audit() as result:
        model(x)
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            second(x.to(device))
    assert placed(result.report) == [("corrupted", 0, "conv", "forward")]
    side = {"cpu": "cpu:onednn=off", "cuda": "cuda"}[device]
    assert any(note.endswith(f" is on {side}.") for note in result.report.notes)


def test_a_convolutions_gradient_may_be_called_with_only_the_shape_of_its_result():
    x, weight, dy = torch.randn(2, 3, 8, 8), torch.randn(4, 3, 3, 3), torch.randn(2, 4, 6, 6)
    with audit() as result:
        nn.grad.conv2d_input(x.shape, weight, dy)
        nn.grad.conv2d_weight(x, weight.shape, dy)
    assert_parity(result.report)
    assert [each.op for each in result.report.audits] == ["convolution"] * 2


def on_a_new_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@pytest.mark.parametrize("thread", ["new", "of a pool"])
def test_work_on_another_thread_is_unchecked(thread):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        run = on_a_new_thread if thread == "new" else lambda work: pool.submit(work).result()

        def middle(x):
            run(lambda: x.exp().sum().item())
            return x

        model, x = around(Applies(middle))
        with audit() as strict:
            model(x)
        with audit(unchecked="other_thread") as lenient:
            model(x)
    assert strict.report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "other_thread (in middle) is unchecked" in strict.report.reason
    assert_parity(lenient.report)


def test_a_model_on_a_thread_that_was_already_running_is_unchecked():
    (model, x), start = around(nn.ReLU()), threading.Event()
    thread = threading.Thread(target=lambda: start.wait() and model(x), name="early")
    thread.start()
    with audit() as result:
        model(x)
        start.set()
        thread.join()
    assert "the thread 'early' called a" in result.report.reason
    assert any("Other threads were running already" in note for note in result.report.notes)


def test_what_python_writes_into_a_tensor_is_an_input():
    with audit() as result:
        x = (torch.ones(4) + 1).apply_(lambda value: value * 3)
        x.map_(x + 1, max).exp()
    assert_parity(result.report)


def test_pytorchs_own_validation_is_audited():
    with audit() as result, torch.autograd.set_detect_anomaly(True):
        mean = torch.zeros(4, requires_grad=True)
        # PyTorch's compiler turns the default off for the whole process.
        normal = torch.distributions.Normal(mean, 1, validate_args=True)
        normal.log_prob(torch.ones(4)).sum().backward()
    assert_parity(result.report)
    assert {"is_all_true", "is_any_true"} <= {x.op.strip("_") for x in result.report.audits}


def test_an_empty_block_and_one_that_raises_are_no_pass():
    with audit() as empty:
        with pytest.raises(zooparity.NoVerdictError, match="until the audited block has ended"):
            _ = empty.report
        with pytest.raises(zooparity.BadRequestError, match="do not nest"), audit():
            pass
    assert "no operator of PyTorch ran" in empty.report.reason

    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"), audit() as raising:
        torch.ones(2, 3).exp() @ torch.ones(2, 3)
    assert raising.report.verdict == zooparity.VERDICT_INCONCLUSIVE
    assert "ended early, with RuntimeError" in raising.report.reason


def test_the_report_reaches_a_servers_history_and_metrics():
    model, x = around(nn.ReLU())
    naming = {"name": "mine", "suite": "nightly", "labels": {"branch": "main"}}
    with Server() as server, zooparity.Client(server.address) as client:
        with audit(server=client, **naming) as result:
            model(x).sum().backward()
        assert_parity(client.report(result.report.run_id))
        assert [run.run_id for run in client.runs(suite="nightly")] == [result.report.run_id]
        assert 'case="mine"' in server.metrics()
    with pytest.warns(UserWarning, match="did not reach"), audit(server=server.address) as local:
        model(x)
    assert_parity(local.report)


def test_a_terminal_shows_what_long_work_is_doing(capsys, monkeypatch):
    monkeypatch.setattr(_activity, "_SECONDS", 0.001)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    model, x = around(nn.ReLU())
    compare(model, x, devices=["cpu"], repeat=2)
    with audit():
        model(x)
    shown = capsys.readouterr().err
    for text in ("loading the model", "recording run 2 of 2", "judging", "writing down"):
        assert f"] {text}" in shown
    assert shown.endswith("\r\x1b[K")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("cpu,onednn=off", "cpu:onednn=off"),
        ("gpu", "cuda"),
        ("cuda0", "cuda:0"),
        ("cpu:mkldnn=false", "cpu:onednn=off"),
        ("cuda:bfloat16", "cuda:dtype=bf16"),
        ("cpu:layuot=nhwc", "cpu:layout=nhwc"),
    ],
)
def test_a_mistyped_device_gets_the_right_spelling(typed, meant):
    with pytest.raises(zooparity.BadRequestError, match=f"did you mean '{meant}'"):
        compare(*around(nn.ReLU()), devices=[typed])


@pytest.mark.parametrize("with_reproducers", [False, True])
def test_the_copies_of_a_step_are_freed_without_the_collector(with_reproducers, tmp_path):
    def copies():
        tensors = (each for each in gc.get_objects() if type(each) is torch.Tensor)
        return [each for each in tensors if each.dtype == torch.int64 and each.shape == (4321,)]

    x = torch.randn(2 * 4321)
    gc.disable()
    try:
        with audit(reproducers=tmp_path if with_reproducers else None) as result:
            x.sin().cos()
            with torch._C._DisableTorchDispatch():
                assert len(copies()) == 3
        assert not copies()
    finally:
        gc.enable()
    assert_parity(result.report)


def test_the_objects_of_a_step_never_reach_the_oldest_generation():
    x, before, generations = torch.randn(4), gc.get_threshold(), set()
    gc.collect()
    with audit() as result:
        gc.callbacks.append(note := lambda _, info: generations.add(info["generation"]))
        for _ in range(2000):
            x.sin()
        gc.callbacks.remove(note)
    assert_parity(result.report)
    assert generations == {0}
    assert gc.get_threshold() == before


def test_a_threshold_that_the_block_sets_stays_and_the_audits_own_does_not():
    before = gc.get_threshold()
    try:
        with audit():
            gc.set_threshold(901)
            torch.ones(3).sin()
        assert gc.get_threshold() == (901, *before[1:])
    finally:
        gc.set_threshold(*before)


def test_an_audit_leaves_its_events_to_no_collection():
    def events():
        return sum(type(each) is Event for each in gc.get_objects())

    model, before = nn.Linear(3, 3), events()
    gc.disable()
    try:
        with audit(), torch.autocast("cpu", torch.bfloat16):
            model(torch.ones(3)).sum().backward()
        assert events() <= before
    finally:
        gc.enable()


def test_a_report_that_cannot_be_written_is_named(tmp_path):
    with pytest.warns(UserWarning, match="cannot write /dev/full"), audit(html="/dev/full") as kept:
        torch.ones(3).sin()
    assert_parity(kept.report)
    lost = pytest.raises(zooparity.NoVerdictError, match="cannot write /dev/full")
    with lost, audit(json="/dev/full"):
        torch.ones(3).sin()
    refused = pytest.raises(zooparity.BadRequestError, match="cannot both be")
    with refused, audit(json=tmp_path / "report", html=tmp_path / "report"):
        torch.ones(3).sin()
