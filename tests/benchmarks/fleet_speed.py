"""What a fleet adds to a run, and how many runs a second its server records.

docs/internals/speed.md has the figures.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "end_to_end"))

from driver import Server, process_status
from fleet import Fleet
from onnx_models import small_classifier
from zooparity import Client

SIDES = ("onednn:threads=1", "onednn:layout=nchw,threads=1")


def run(client, model, **flags):
    began = time.perf_counter()
    submitted = client.submit(model, backends=SIDES, batch=2, seed=1, **flags)
    client.watch(submitted.run_id, progress=False)
    return time.perf_counter() - began, submitted.run_id


def core_seconds(process):
    return sum(map(int, process_status(process.pid)[11:13])) / 100


def measure_dispatch(lone, fleet, model, **flags):
    times = {lone: [], fleet: []}
    for _ in range(100):
        for client, seconds in times.items():
            seconds.append(run(client, model, **flags)[0])
    alone, through = (1000 * statistics.median(seconds) for seconds in times.values())
    print(
        f"{Path(model).name}: {alone:.1f} ms on a lone server, {through:.1f} ms through the fleet"
    )


def measure_recording(running, client, count, model, **flags):
    processes = (running.server.process, running.nats.process)
    began, before = time.perf_counter(), [core_seconds(process) for process in processes]
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: run(client, model, **flags), range(count)))
    rate = count / (time.perf_counter() - began)
    server, nats = (
        1000 * (core_seconds(p) - b) / count for p, b in zip(processes, before, strict=True)
    )
    size = client.report(runs[0][1]).ByteSize() // 1000
    print(
        f"{Path(model).name}, reports of {size} kB: {rate:.1f} runs a second; "
        f"each takes {server:.1f} ms of the server's cores and {nats:.1f} ms of NATS's"
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = small_classifier().save(folder / "tiny.onnx")
        with (
            Server("--state", folder / "lone") as lone,
            Fleet(folder) as running,
            Client(lone.address) as lone_client,
            Client(running.server.address) as client,
        ):
            running.add("a")
            measure_dispatch(lone_client, client, model)
            measure_dispatch(lone_client, client, "mobilenet0.25", image_size=32, classes=10)
            running.add("b")
            measure_recording(running, client, 500, model)
            measure_recording(running, client, 20, "resnet50_v1", image_size=32, classes=10)


if __name__ == "__main__":
    main()
