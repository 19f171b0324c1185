"""Needs torch, torchvision, timm, onnx, onnxscript, safetensors and transformers."""

import os

import pytest
from driver import compare_file, logits_of, relative_error, save_tensors

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
vision = pytest.importorskip("torchvision").models
nn, functional = torch.nn, torch.nn.functional

SIDES = ("onednn", os.environ.get("ZOOPARITY_SECOND_SIDE", "onednn:layout=nchw"))


def settled(model, size):
    """With no scale at zero, and with running statistics that suit its weights."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.2)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.abs().max() < 1e-4:
                parameter.normal_(std=0.1)
        model.train()(torch.randn(4, 3, size, size))
    return model.eval()


def check(model, folder, size, /, **flags):
    """The logits are PyTorch's, and a training step passes."""
    images = torch.randn(3, 3, size, size)
    data = save_tensors(folder / "batch.safetensors", data=images.numpy(), label=[1, 2, 0])
    with torch.no_grad():
        expected = model.double()(images.double())
    run = compare_file(SIDES, data=data, mode="inference", keep_outputs=True, **flags)
    assert run.code == 0, run.output + run.errors
    errors = [relative_error(logits_of(run, side), expected.numpy()) for side in (0, 1)]
    print(f"{flags['model']}: logits within {max(errors):.1e}")
    assert max(errors) < 1e-4
    run = compare_file(SIDES, data=data, **flags)
    assert run.code == 0, run.output + run.errors


def save_weights(model, folder):
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    return save_tensors(folder / "weights.safetensors", **weights)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


@pytest.mark.parametrize(
    ("name", "theirs", "size"),
    [
        ("resnet18", "resnet18", 64),
        ("resnet50", "resnet50", 64),
        ("resnext50_32x4d", "resnext50_32x4d", 64),
        ("wide_resnet50_2", "wide_resnet50_2", 64),
        ("tv_densenet121", "densenet121", 64),
        ("mobilenet_v2", "mobilenet_v2", 64),
        ("squeezenet1.0", "squeezenet1_0", 100),
        ("squeezenet1.1", "squeezenet1_1", 100),
        ("alexnet", "alexnet", 224),
        ("vgg11_bn", "vgg11_bn", 224),
        ("mobilenet_v3_small", "mobilenet_v3_small", 64),
        ("mobilenet_v3_large", "mobilenet_v3_large", 64),
        ("efficientnet_b1", "efficientnet_b1", 64),
        ("convnext_tiny", "convnext_tiny", 64),
        ("swin_t", "swin_t", 72),
        ("vit_b_32", "vit_b_32", 224),
    ],
)
def test_weights_under_torchvisions_names(name, theirs, size, tmp_path):
    model = settled(vision.get_model(theirs, num_classes=7), size)
    check(model, tmp_path, size, model=name, weights=save_weights(model, tmp_path))


@pytest.mark.parametrize(
    ("name", "theirs", "size"),
    [
        ("mobilenet_v2", "mobilenetv2_100", 64),
        ("tv_densenet121", "densenet121", 64),
        ("mobilenetv3_small_100", "mobilenetv3_small_100", 64),
        ("mobilenetv3_large_100", "mobilenetv3_large_100", 64),
        ("efficientnet_b0", "efficientnet_b0", 64),
        ("convnext_tiny", "convnext_tiny", 64),
        ("swin_t", "swin_tiny_patch4_window7_224", 224),
        ("vit_b_32", "vit_base_patch32_224", 224),
    ],
)
def test_weights_under_timms_names(name, theirs, size, tmp_path):
    model = settled(timm.create_model(theirs, num_classes=7), size)
    check(model, tmp_path, size, model=name, weights=save_weights(model, tmp_path))


@pytest.mark.parametrize(
    ("name", "family", "settings", "size"),
    [
        ("resnet50", "ResNet", {}, 64),
        ("convnext_tiny", "ConvNext", {}, 64),
        ("swin_t", "Swin", {}, 224),
        ("vit_b_32", "ViT", {"patch_size": 32}, 224),
    ],
)
def test_a_snapshot_of_transformers(name, family, settings, size, tmp_path):
    library = pytest.importorskip("transformers")
    config = getattr(library, f"{family}Config")(num_labels=7, **settings)
    model = settled(library.AutoModelForImageClassification.from_config(config), size)
    model.save_pretrained(tmp_path / "snapshot", max_shard_size="100MB")
    model.register_forward_hook(lambda _module, _inputs, outputs: outputs.logits)
    check(model, tmp_path, size, model=name, weights=tmp_path / "snapshot")


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_pretrained_weights(name, tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    weights = hub.hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    model = timm.create_model(name, checkpoint_path=weights).eval()
    check(model, tmp_path, 224, model=name, weights=weights)


class Sundry(nn.Module):
    """What the families below lack."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 4, padding="same")
        self.reflected = nn.Conv2d(8, 8, 3, padding=2, dilation=2, padding_mode="reflect")
        self.slope = nn.PReLU(8)
        self.mix = nn.Linear(16, 16)
        self.head = nn.Linear(16, 7)

    def forward(self, x):
        x = functional.local_response_norm(functional.gelu(self.stem(x)), 5, alpha=0.5)
        x = x * x.amax(1, keepdim=True).sigmoid()
        x = functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True) + x.mean((2, 3), keepdim=True)
        y = functional.interpolate(self.slope(self.reflected(x)), scale_factor=2, mode="bilinear")
        y = functional.interpolate(y.tanh(), x.shape[2:], mode="bilinear", align_corners=True)
        x = torch.cat([functional.leaky_relu(x), functional.gelu(y, approximate="tanh")], 1)
        x = functional.pad(x[:, :, ::2, ::2], (1, 0, 0, 2), value=0.5)
        tokens = self.mix(functional.interpolate(x, scale_factor=1.5).flatten(2).transpose(1, 2))
        attention = (tokens @ tokens.transpose(1, 2) / 4).softmax(-1)
        return self.head((attention @ tokens).mean(1))


FAMILIES = {
    "sundry": (Sundry, 32),
    "resnext": (lambda: vision.resnext50_32x4d(num_classes=7), 64),
    "densenet": (lambda: vision.DenseNet(8, (2, 2, 2), 16, num_classes=7), 64),
    "mobilenet_v2": (lambda: vision.mobilenet_v2(num_classes=7, width_mult=0.5), 64),
    "mobilenet_v3": (lambda: vision.mobilenet_v3_small(num_classes=7), 64),
    "efficientnet": (lambda: vision.efficientnet_b0(num_classes=7), 64),
    "regnet": (lambda: vision.regnet_y_400mf(num_classes=7), 64),
    "shufflenet": (lambda: vision.shufflenet_v2_x0_5(num_classes=7), 64),
    "squeezenet": (lambda: vision.squeezenet1_1(num_classes=7), 100),
    "googlenet": (
        lambda: vision.GoogLeNet(7, aux_logits=False, transform_input=True, init_weights=False),
        64,
    ),
    "tf_efficientnet": (lambda: timm.create_model("tf_efficientnet_lite0", num_classes=7), 66),
}
EXPORTERS = {
    "dynamo": {"dynamo": True},
    "dynamo_open_batch": {"dynamo": True, "dynamic_shapes": ({0: "batch"},)},
    "opset11": {"dynamo": False, "opset_version": 11},
    "opset17_open_batch": {
        "dynamo": False,
        "opset_version": 17,
        "do_constant_folding": False,
        "input_names": ["x"],
        "dynamic_axes": {"x": {0: "batch"}},
    },
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_exports(family, exporter, tmp_path):
    make, size = FAMILIES[family]
    model = settled(make(), size)
    path = tmp_path / f"{family}.{exporter}.onnx"
    torch.onnx.export(model, (torch.randn(2, 3, size, size),), path, **EXPORTERS[exporter])
    check(model, tmp_path, size, model=path, lr=0.01)


@pytest.mark.parametrize("exporter", ["dynamo", "opset11"])
def test_segmenter(exporter, tmp_path):
    model = vision.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    path = tmp_path / "segmenter.onnx"
    model = settled(model, 64)
    model.register_forward_hook(lambda _module, _inputs, outputs: outputs["out"])
    torch.onnx.export(model, (torch.randn(2, 3, 64, 64),), path, **EXPORTERS[exporter])
    check(model, tmp_path, 64, model=path)
