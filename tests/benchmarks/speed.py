"""zooparity's speed and memory, as ratios within one run. docs/internals/speed.md has the method.

It needs PyTorch and torchvision, and `zooparity` on the PATH.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import speed_peer

MODELS = ["resnet18", "resnet50", "densenet121"]
GPU = speed_peer.has_gpu()
# Without a GPU: the two quickest configurations, against which the judge looks slowest.
SIDES = ["onednn", "cudnn" if GPU else "onednn:layout=nhwc"]
GUARD_BYTES = 2 * 4096


def command(model, *flags, sides=SIDES):
    sides = [word for side in sides for word in ("--backend", side)]
    # A low rate, so that many steps do not overflow.
    common = ["--seed", 1, "--lr", 0.001, "--json", "-"]
    return [
        str(word) for word in ("zooparity", "compare", "--model", model, *sides, *common, *flags)
    ]


def compare(model, *flags, sides=SIDES):
    return json.loads(
        subprocess.run(command(model, *flags, sides=sides), capture_output=True, check=True).stdout
    )


def in_peer(function, *arguments):
    """In a process of its own, so that its threads and memory are gone when ours run."""
    context = multiprocessing.get_context("forkserver")
    # Importing them takes longer than the steps.
    context.set_forkserver_preload(["torch", "torchvision"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def warm_step(report):
    return statistics.median(report["timings"]["step_seconds"][1:])


def bare_steps(report):
    return [side["bare_step_seconds"] for side in report["sides"]]


def family_of(pid):
    children = " ".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family_of(child))]


def bytes_in(path, key):
    return 1024 * sum(
        int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(key)
    )


def shared_memory():
    """The machine's. Processes' shares of it do not add up while one of them is mapping it."""
    return bytes_in("/proc/meminfo", "Shmem:")


def memory_of(pid):
    """What the processes hold, with all shared memory; and the sizes of the recordings."""
    own = sum(bytes_in(f"/proc/{member}/status", "RssAnon:") for member in family_of(pid))
    held, recordings = own + shared_memory(), {}
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        if "zooparity-recording" in str(descriptor.readlink()):
            recordings[descriptor.stat().st_ino] = descriptor.stat().st_size
    return held, sum(recordings.values())


class Peak(NamedTuple):
    host: int
    gpu: int
    # Of both sides.
    tensors: int


def peak_memory(model, *flags):
    """Of a whole run, in bytes."""
    gpu = gpu_before = speed_peer.gpu_bytes_in_use()
    peak, recorded, before = 0, 0, shared_memory()
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command(model, *flags), stdout=output, stderr=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                # A process or a descriptor may go while it is being read.
                with suppress(OSError):
                    held, recordings = memory_of(run.pid)
                    peak, recorded = max(peak, held - before), max(recorded, recordings)
                gpu = max(gpu, speed_peer.gpu_bytes_in_use())
                time.sleep(0.01)
        if run.returncode != 0:
            raise subprocess.CalledProcessError(run.returncode, run.args)
        output.seek(0)
        results = sum(audit["step"] == 0 for audit in json.load(output)["audits"])
    return Peak(peak, gpu - gpu_before, recorded - results * GUARD_BYTES)


def chain(folder, depth):
    """An MXNet symbol file of `depth` blocks: convolution, batch norm and ReLU."""
    nodes = []

    def add(op, name, inputs=(), **attributes):
        nodes.append(
            {"op": op, "name": name, "attrs": attributes, "inputs": [[i, 0, 0] for i in inputs]}
        )
        return len(nodes) - 1

    x = add("null", "data")
    for block in range(depth):
        weight = add("null", f"conv{block}_weight")
        x = add(
            "Convolution",
            f"conv{block}",
            [x, weight],
            kernel="(3, 3)",
            pad="(1, 1)",
            num_filter="64",
            no_bias="True",
        )
        names = ["gamma", "beta", "moving_mean", "moving_var"]
        x = add(
            "BatchNorm",
            f"bn{block}",
            [x, *(add("null", f"bn{block}_{name}") for name in names)],
            fix_gamma="False",
        )
        x = add("Activation", f"relu{block}", [x], act_type="relu")
    path = Path(folder) / f"chain{depth}-symbol.json"
    arguments = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    path.write_text(json.dumps({"nodes": nodes, "arg_nodes": arguments, "heads": [[x, 0, 0]]}))
    return path


def one_round(model, runs):
    """Pairs of seconds, ours first."""
    stepped = compare(model, "--steps", runs + 1, "--profile")
    whole, bare = warm_step(stepped), bare_steps(stepped)
    rows = {}
    for index, device in enumerate(["cpu", "cuda"] if GPU else ["cpu"]):
        rows[f"bare step / PyTorch's, {device}"] = (
            bare[index],
            in_peer(speed_peer.bare_step, model, device, runs),
        )
    if GPU:
        rows["whole step / the slower bare step"] = whole, max(bare)
    else:
        rows["whole step / both bare steps"] = whole, sum(bare)
    hooks = in_peer(speed_peer.step_with_hooks, model, "cuda" if GPU else "cpu", runs)
    rows["whole step / PyTorch with hooks"] = whole, hooks
    repeated = compare(model, "--repeat", runs + 1, "--profile")
    rows["a repeat / both bare steps"] = (
        repeated["timings"]["repeated_step_seconds"],
        sum(bare_steps(repeated)),
    )
    return rows


def show(name, pairs, unit="ms", scale=1e3):
    ratios = sorted(ours / other for ours, other in pairs)
    ours, other = (scale * statistics.median(column) for column in zip(*pairs, strict=True))
    spread = f", {ratios[0]:.2f} to {ratios[-1]:.2f}" if len(ratios) > 1 else ""
    print(
        f"  {name:38} {statistics.median(ratios):5.2f}  ({ours:.0f} / {other:.0f} {unit}{spread})",
        flush=True,
    )


def steps(options):
    for model in options.models:
        print(model)
        rounds = [one_round(model, options.runs) for _ in range(options.rounds)]
        for name in rounds[0]:
            show(name, [each[name] for each in rounds])


def variants(options):
    """A whole step against the slower bare step, with a GPU side in bf16 and with a fused one."""
    for model in options.models if GPU else ():
        print(model)
        for side in ("cudnn", "cudnn:dtype=bf16", "cudnn:fuse=on"):
            flags = "--steps", options.runs + 1, "--profile"
            reports = [
                compare(model, *flags, sides=["onednn", side]) for _ in range(options.rounds)
            ]
            show(side, [(warm_step(each), max(bare_steps(each))) for each in reports])


def gpu_steps(options):
    """Bare steps against PyTorch's, in fp32 and in bf16."""
    sides = ["cudnn", "cudnn:dtype=bf16,fuse=on"]
    for model in options.models if GPU else ():
        print(model)
        rounds = [
            zip(
                bare_steps(compare(model, "--profile", sides=sides)),
                in_peer(speed_peer.bare_gpu_steps, model, options.runs),
                strict=True,
            )
            for _ in range(options.rounds)
        ]
        for side, pairs in zip(sides, zip(*rounds, strict=True), strict=True):
            show(side, pairs)


def memory(options):
    with tempfile.TemporaryDirectory() as folder:
        idle = peak_memory(chain(folder, 1), "--image-size", 8, "--repeat", 200)
    print("memory above idle / tensors")
    for model in options.models:
        peaks = [peak_memory(model) for _ in range(options.rounds)]
        show(model, [(each.host - idle.host, each.tensors) for each in peaks], "MiB", 2**-20)
        if GPU:
            pairs = [(each.gpu - idle.gpu, each.tensors) for each in peaks]
            show(f"{model}, on the GPU", pairs, "MiB", 2**-20)
    peaks = [peak_memory("resnet18", "--steps", count).host for count in (20, 2)]
    show("memory in 20 steps / in 2", [peaks], "MiB", 2**-20)


def large_batch(_):
    """It needs a GPU, and a host with 64 GiB."""
    if GPU:
        began = time.perf_counter()
        peak, seconds = peak_memory("resnet50", "--batch", 256), time.perf_counter() - began
        sizes = f"{peak.host / 2**30:.1f} GiB of the host, {peak.gpu / 2**30:.1f} GiB of the GPU"
        print(f"resnet50 at batch 256: {seconds:.0f} s, {sizes}")


def growth(options):
    def tenfold(name, seconds_of, least):
        show(name, [(seconds_of(10 * least), seconds_of(least)) for _ in range(options.rounds)])

    print("ten times the")
    tenfold("batch", lambda n: warm_step(compare("resnet18", "--batch", n, "--steps", 3)), 4)
    tenfold("steps", lambda n: sum(compare("resnet18", "--steps", n)["timings"]["step_seconds"]), 2)
    with tempfile.TemporaryDirectory() as folder:
        tenfold(
            "depth",
            lambda n: warm_step(compare(chain(folder, n), "--image-size", 32, "--steps", 3)),
            10,
        )


def screens(options):
    """What they save, and the smallest faults that are surely found with them and without."""
    model = options.models[0]
    screened, full = (compare(model, "--steps", 3, *flags) for flags in ([], ["--full-audit"]))
    print(model)
    show("a step with --full-audit / without", [(warm_step(full), warm_step(screened))])
    for phase in ("PHASE_FORWARD", "PHASE_BACKWARD_DATA", "PHASE_BACKWARD_WEIGHTS"):
        pairs = [
            pair
            for pair in zip(screened["audits"], full["audits"], strict=True)
            if pair[0]["by_bands"] and pair[0]["phase"] == phase
        ]
        for field in ("smallest_scale", "smallest_element"):
            columns = [[audit[field] for audit in column] for column in zip(*pairs, strict=True)]
            cells = [
                f"median {statistics.median(each):.0e}, worst {max(each):.0e}" for each in columns
            ]
            print(f"  {phase} {field}: {cells[0]}; in full: {cells[1]}")


def cold(options):
    seconds = []
    for _ in range(options.rounds):
        began = time.perf_counter()
        compare("resnet18")
        seconds.append(time.perf_counter() - began)
    print(f"resnet18, from the command to the verdict: {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    every = cold, steps, variants, gpu_steps, growth, memory, large_batch, screens
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rounds", type=int, default=3, help="of ours and the peer in turn")
    parser.add_argument("--runs", type=int, default=3, help="timed steps in each round")
    arguments = parser.parse_args()
    print("sides:", *SIDES)
    for name in arguments.only:
        parts[name](arguments)
