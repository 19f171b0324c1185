"""The peer of speed.py: the same training step in PyTorch, written to be fast."""

import statistics
import time

import torch
import torchvision

BATCH, SIZE, CLASSES = 10, 224, 1000


class Side:
    def __init__(self, name, device, in_bf16=False):
        torch.manual_seed(1)
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.device, self.in_bf16 = device, in_bf16
        self.model = torchvision.models.get_model(name).to(
            device, memory_format=torch.channels_last
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1, foreach=True)
        self.images = torch.randn(BATCH, 3, SIZE, SIZE).to(
            device, memory_format=torch.channels_last
        )
        self.labels = torch.randint(CLASSES, (BATCH,)).to(device)
        self.kept = []

    def step(self):
        self.kept.clear()
        self.optimizer.zero_grad()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.in_bf16):
            loss = torch.nn.functional.cross_entropy(self.model(self.images), self.labels)
        loss.backward()
        self.optimizer.step()

    def keep_every_tensor(self):
        def hook(module, inputs, output):
            self.kept.append(output.detach())
            output.register_hook(self.kept.append)

        for module in self.model.modules():
            if not list(module.children()):
                # Or it would overwrite what was kept, which would then need a copy.
                module.inplace = False
                module.register_forward_hook(hook)

    def tensors(self):
        return self.kept + [parameter.grad for parameter in self.model.parameters()]


def median_seconds(work, device, runs):
    seconds = []
    for _ in range(runs + 2):
        began = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[2:])


def bare_step(name, device, runs):
    return median_seconds(Side(name, device).step, device, runs)


def bare_gpu_steps(name, runs):
    """In fp32, and under bf16 autocast."""
    return [median_seconds(Side(name, "cuda", each).step, "cuda", runs) for each in (False, True)]


def step_with_hooks(name, device, runs):
    """The CPU against `device`, with every output and gradient compared there."""
    baseline, other = Side(name, "cpu"), Side(name, device)
    for side in baseline, other:
        side.keep_every_tensor()

    def work():
        # First, so that a GPU works while the CPU does.
        other.step()
        baseline.step()
        distances = []
        for ours, theirs in zip(baseline.tensors(), other.tensors(), strict=True):
            distances.append((ours.to(device, non_blocking=True) - theirs).norm() / theirs.norm())
        torch.stack(distances).cpu()

    return median_seconds(work, device, runs)


def has_gpu():
    return torch.cuda.is_available()


def gpu_bytes_in_use():
    """By all processes."""
    free, total = torch.cuda.mem_get_info() if has_gpu() else (0, 0)
    return total - free
