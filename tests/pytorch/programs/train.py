"""A user's training script: train.py WEIGHTS [FAULT]. Under torchrun it trains with DDP."""

import os
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

rank = os.environ.get("RANK")
torch.manual_seed(1)
device = os.environ.get("DEVICE", "cpu")
torch.backends.cudnn.deterministic = True
model = nn.Sequential(
    nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Dropout(), nn.Flatten(), nn.Linear(288, 4)
).to(device)
if rank is not None:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(2 + int(rank))
samples = TensorDataset(torch.randn(16, 3, 8, 8), torch.randint(4, (16,)))
optimizer = torch.optim.AdamW(model.parameters())
library = torch.library.Library("aten", "IMPL")

for step, (images, labels) in enumerate(DataLoader(samples, 4, shuffle=True)):
    if step == 2 and sys.argv[2:] == ["wrong"]:
        library.impl("gelu", lambda x, approximate="none": x * torch.sigmoid(1.7 * x), "CPU")
    if step == 2 and sys.argv[2:] == ["raises"]:
        raise ValueError("the script's own")
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"step {step}: {loss.item()}")

torch.save([*model.state_dict().values(), torch.rand(1)], f"{sys.argv[1]}{rank or ''}")
if rank is not None:
    torch.distributed.destroy_process_group()
