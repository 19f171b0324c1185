"""Healthy networks, with a batch and a loss for each."""

import torch
import torchvision
from torch import nn
from torch.nn import functional


def double_convolution(before, after):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
        nn.Conv2d(after, after, 3, padding=1),
        nn.GroupNorm(4, after),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    """It goes up by a transposed convolution and by interpolation, in turn."""

    def __init__(self, classes, widths=(32, 64, 128, 256, 512)):
        super().__init__()
        self.down = nn.ModuleList(map(double_convolution, (3, *widths), widths))
        self.up, self.merge = nn.ModuleList(), nn.ModuleList()
        for level, (narrow, wide) in reversed([*enumerate(zip(widths, widths[1:]))]):  # noqa: B905, RUF007
            resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=level == 1)
            self.up.append(resize if level % 2 else nn.ConvTranspose2d(wide, wide, 2, stride=2))
            self.merge.append(double_convolution(wide + narrow, narrow))
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            x = block(functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, reversed(skips[:-1]), strict=True):
            x = merge(torch.cat([skip, up(x)], 1))
        return self.head(x)


def vision_transformer(size, small):
    if small:
        model = torchvision.models.VisionTransformer(size, 8, 2, 2, 32, 64)
    else:
        model = torchvision.models.vit_b_16(image_size=size)
    # It starts as zeros, and every gradient but its own would be zero too.
    nn.init.normal_(model.heads.head.weight, std=0.02)
    return model


NAMES = ("resnet18", "densenet121", "mobilenet_v2", "vit_b_16", "unet")


def network(name, seed=1, batch=2, size=32, small=True):
    """The arguments of `compare`."""
    torch.manual_seed(seed)
    images, labels = torch.randn(batch, 3, size, size), torch.randint(1000, (batch,))
    if name == "unet":
        model = UNet(5, (4, 8, 16)) if small else UNet(5)
        labels = torch.randint(5, (batch, size, size))
    elif name == "vit_b_16":
        model = vision_transformer(size, small)
    else:
        model = torchvision.models.get_model(name)
    return model, images, lambda logits: functional.cross_entropy(logits, labels)
