"""Trains a small classifier with Lightning, and saves its weights at the given path."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Flatten()
        self.net = nn.Sequential(*layers, nn.Linear(288, 4))

    def training_step(self, batch, _):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, _):
        self.log("accuracy", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


lightning.seed_everything(1)
model = Classifier()
samples = TensorDataset(torch.randn(8, 3, 8, 8), torch.randint(4, (8,)))
trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, gradient_clip_val=1.0)
trainer.fit(model, DataLoader(samples, 4, shuffle=True, num_workers=1), DataLoader(samples, 4))
torch.save(model.state_dict(), sys.argv[1])
