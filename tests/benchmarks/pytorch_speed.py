"""What auditing a training step costs, as ratios within one run.

docs/internals/speed.md has the method. GPT-2 and the decoder need the package transformers.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch.utils._debug_mode import DebugMode
from zooparity.testing import assert_parity
from zooparity.torch import audit

BATCHES = {"resnet50": 32, "gpt2": 4, "vit_b_16": 32}
TYPES = {"fp32": None, "bf16": torch.bfloat16}
TOKENS = 512


def training_step(name, dtype, options):
    torch.manual_seed(1)
    batch, device = max(1, BATCHES[name] // options.shrink), options.device
    if name == "gpt2":
        from transformers import GPT2Config, GPT2LMHeadModel

        model = GPT2LMHeadModel(GPT2Config()).to(device)
        tokens = torch.randint(50257, (batch, TOKENS), device=device)

        def loss():
            return model(tokens, labels=tokens).loss
    else:
        model = torchvision.models.get_model(name).to(device)
        # ViT's last layer starts as zeros, and every other gradient would be zero too.
        torch.nn.init.normal_([*model.parameters()][-2], std=0.02)
        images = torch.randn(batch, 3, 224, 224, device=device)
        labels = torch.randint(1000, (batch,), device=device)

        def loss():
            return torch.nn.functional.cross_entropy(model(images), labels)

    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, TYPES[dtype]) if TYPES[dtype] else nullcontext():
            value = loss()
        value.backward()
        optimizer.step()
        # It waits for a GPU.
        value.item()

    return step


def with_hashes(step):
    with DebugMode(), DebugMode.log_tensor_hashes():
        step()


def audited(step):
    with audit() as result:
        step()
    assert_parity(result.report)


def seconds_of(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def show(name, pairs):
    ratios = sorted(ours / other for ours, other in pairs)
    ours, other = (statistics.median(column) for column in zip(*pairs, strict=True))
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
    print(f"  {name:24} {statistics.median(ratios):6.2f}  ({ours:.3f} / {other:.3f} s, {spread})")


def steps(options):
    for name in options.models:
        for dtype in options.types:
            step = training_step(name, dtype, options)
            rounds = [
                (seconds_of(audited, step), seconds_of(with_hashes, step), seconds_of(step))
                for _ in range(options.rounds + 1)
            ][1:]
            print(name, dtype)
            show("audited / bare", [(ours, bare) for ours, _, bare in rounds])
            show("DebugMode / bare", [(peer, bare) for _, peer, bare in rounds])


def decoder(options):
    """A Llama of 1.1 billion parameters, all in bf16, with AdamW on 4 x 1,024 tokens."""
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(1)
    layers = 16 // options.shrink
    config = LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        use_cache=False,
    )
    with torch.device("cuda"):
        model, tokens = LlamaForCausalLM(config).bfloat16(), torch.randint(32000, (4, 1024))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step():
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        loss.item()

    print(f"{model.num_parameters() / 1e9:.2f} billion parameters")
    step()
    for name, run in [("bare", step), *[("audited", partial(audited, step))] * options.rounds]:
        torch.cuda.empty_cache()
        with watching_gpu_memory() as used:
            seconds = seconds_of(run)
        print(f"  {name:8} {seconds:6.2f} s, at most {max(used) / 2**30:.1f} GiB of the GPU")


@contextmanager
def watching_gpu_memory():
    """Gives a list of the bytes that all processes together were using, every 10 ms."""
    used, has_ended = [], threading.Event()

    def watch():
        while not has_ended.wait(0.01):
            free, total = torch.cuda.mem_get_info()
            used.append(total - free)

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield used
    has_ended.set()
    watcher.join()


def train(options):
    """Prints how long its steps took, after a first round that warms the process up."""
    step = training_step(options.models[0], options.types[0], options)
    for _ in range(3):
        step()
    print(seconds_of(lambda: [step() for _ in range(options.steps)]))


def sample(options):
    """An unedited script, with its first step audited as well, so that the audit is warm too."""
    for name in options.models:
        script = [__file__, "train", "--models", name, "--device", options.device]
        script += ["--shrink", str(options.shrink), "--steps", str(options.steps)]
        sampled = ["-m", "zooparity.torch", "--every", "100"]
        pairs = [
            [
                float(subprocess.check_output([sys.executable, *each], stderr=subprocess.DEVNULL))
                for each in ([*sampled, *script], script)
            ]
            for _ in range(options.rounds)
        ]
        print(name, options.types[0])
        show("one in 100 / bare", pairs)


def slices(options):
    def write(count, folder=None):
        table = torch.zeros(count, 1000, device=options.device)
        rows = torch.randn(count, 1000, device=options.device).unbind()
        with audit(record=folder) as result:
            for index, row in enumerate(rows):
                table[index] = row
            table.sum()
        assert_parity(result.report)

    with tempfile.TemporaryDirectory() as folder:
        write(400, folder)
        trace = Path(folder, "side-0.trace").stat().st_size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"400 rows into 1.6 MB: a trace of {trace / 1e6:.1f} MB, at most {peak >> 10} MiB in use")
    pairs = [(seconds_of(write, 4000), seconds_of(write, 400)) for _ in range(options.rounds)]
    show("4,000 rows / 400", pairs)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, decoder, sample, slices, train)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--models", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--shrink", type=int, default=1, help="divides each batch, or the depth")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300, help="timed in a sample's run")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
