"""Audits three AdamW steps of published networks, with few layers and small inputs.

    python tests/benchmarks/pytorch_networks.py --device cpu --device cuda --runs 5 [NAME...]

It needs torchvision and transformers, and downloads nothing: the weights are seeded. Each network
runs in fp32 and under bf16 autocast, with seeds that are drawn. The exit code is the number of
runs that did not pass.
"""

import argparse
import secrets
import sys
import time
from functools import partial

import torch
import torchvision
import zooparity
import zooparity.torch
from torch import nn
from torch.nn import functional
from torchvision import models

TEXT = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 8}
SEQUENCES = {
    **{f"{part}_layers": 1 for part in ("encoder", "decoder")},
    **{f"{part}_attention_heads": 2 for part in ("encoder", "decoder")},
    **{f"{part}_ffn_dim": 48 for part in ("encoder", "decoder")},
    **{"d_model": 32, "vocab_size": 96, "pad_token_id": 0, "decoder_start_token_id": 1},
}
AUDIO = {
    **TEXT,
    **{"conv_dim": (16, 16), "conv_kernel": (10, 3), "conv_stride": (5, 2)},
    **{"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
    # Their masks and dropped layers come from NumPy's generator, which a step does not reset.
    **{"mask_time_prob": 0, "layerdrop": 0},
}


def classifier(make, shape=(2, 3, 32, 32), **keywords):
    labels = torch.randint(10, shape[:1])
    model = make(num_classes=10, **keywords)
    return model, torch.randn(shape), lambda logits: functional.cross_entropy(logits, labels)


def first_stage(make, num_classes):
    """The later stages of a ResNet have millions of weights, and no other operators."""
    model = make(num_classes=num_classes)
    model.layer2 = model.layer3 = model.layer4 = nn.Identity()
    model.fc = nn.Linear(64, num_classes)
    return model


def transformer(kind, task, inputs, **settings):
    import transformers

    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config)
    return model.train(), inputs, lambda output: output.loss


def language(kind, task="CausalLM", **settings):
    tokens, mask = torch.randint(3, 96, (2, 12)), torch.arange(12) < torch.tensor([[12], [9]])
    inputs = {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.clone()}
    return transformer(kind, task, inputs, **settings)


def speech(kind):
    inputs = {"input_values": torch.randn(2, 400), "labels": torch.randint(1, 96, (2, 5))}
    return transformer(kind, "CTC", inputs, **AUDIO)


def whisper():
    inputs = {"input_features": torch.randn(2, 8, 32), "labels": torch.randint(3, 96, (2, 6))}
    sizes = {"num_mel_bins": 8, "max_source_positions": 16, "bos_token_id": 1, "eos_token_id": 2}
    return transformer("whisper", "SpeechSeq2Seq", inputs, **SEQUENCES, **sizes)


def detector(kind, **keywords):
    backbone = models.mobilenet_v3_small().features[:4]
    backbone.append(nn.Conv2d(24, 32, 1)).out_channels = 32
    shapes = ((1.0,),) if kind == "FCOS" else ((0.5, 1.0, 2.0),)
    anchors = models.detection.anchor_utils.AnchorGenerator(
        ((16,) if kind == "FCOS" else (16, 32),), shapes
    )
    keywords["rpn_anchor_generator" if kind == "FasterRCNN" else "anchor_generator"] = anchors
    model = getattr(models.detection, kind)(
        backbone, None if "box_predictor" in keywords else 3, min_size=64, max_size=64, **keywords
    )
    target = {
        "boxes": torch.tensor([[4.0, 6, 30, 40], [20, 22, 60, 50]]),
        "labels": torch.tensor([1, 2]),
    }
    return model, ([torch.rand(3, 64, 64)], [target]), lambda losses: sum(losses.values())


def faster_rcnn():
    heads = models.detection.faster_rcnn
    return detector(
        "FasterRCNN",
        box_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2),
        box_head=heads.TwoMLPHead(32 * 9, 32),
        box_predictor=heads.FastRCNNPredictor(32, 3),
        box_batch_size_per_image=16,
    )


def recurrent(layer):
    return layer(12, 16, num_layers=2, bidirectional=True, dropout=0.2), torch.randn(9, 3, 12), None


def video():
    parts = models.video.resnet
    make = partial(
        parts.VideoResNet, parts.BasicBlock, [parts.Conv2Plus1D] * 4, [1] * 4, parts.R2Plus1dStem
    )
    return classifier(partial(first_stage, make), (2, 3, 4, 16, 16))


def inverted(*rows):
    return {"inverted_residual_setting": list(rows)}


NETWORKS = {
    "resnet": lambda: classifier(
        partial(first_stage, partial(models.ResNet, models.resnet.BasicBlock, [1] * 4))
    ),
    "densenet": lambda: classifier(models.DenseNet, growth_rate=8, block_config=(2, 2)),
    "mobilenet_v2": lambda: classifier(
        models.MobileNetV2, **inverted([1, 16, 1, 1], [6, 24, 2, 2])
    ),
    "mobilenet_v3": lambda: classifier(models.mobilenet_v3_small, width_mult=0.25),
    "efficientnet": lambda: classifier(
        models.EfficientNet,
        dropout=0.2,
        **inverted(models.efficientnet.MBConvConfig(4, 3, 1, 16, 16, 2)),
    ),
    "shufflenet": lambda: classifier(partial(models.ShuffleNetV2, [1, 2, 1], [8, 16, 32, 64, 64])),
    "squeezenet": lambda: classifier(models.squeezenet1_1),
    "convnext": lambda: classifier(
        models.ConvNeXt, block_setting=[models.convnext.CNBlockConfig(16, None, 2)]
    ),
    "vit": lambda: classifier(partial(models.VisionTransformer, 32, 8, 2, 2, 32, 64)),
    "swin": lambda: classifier(partial(models.SwinTransformer, [4, 4], 16, [2, 2], [2, 2], [4, 4])),
    "r2plus1d": video,
    "faster_rcnn": faster_rcnn,
    "retinanet": lambda: detector("RetinaNet"),
    "fcos": lambda: detector("FCOS"),
    "lstm": lambda: recurrent(nn.LSTM),
    "gru": lambda: recurrent(nn.GRU),
    "gpt2": lambda: language("gpt2", vocab_size=96, n_embd=32, n_layer=2, n_head=4),
    **{
        kind: partial(language, kind, **DECODER)
        for kind in ("llama", "qwen2", "qwen3", "gemma", "gemma2", "mistral")
    },
    **{kind: partial(language, kind, **TEXT) for kind in ("gpt_neox", "phi")},
    "mixtral": lambda: language("mixtral", num_local_experts=4, **DECODER),
    "qwen3_moe": lambda: language(
        "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=16, **DECODER
    ),
    "mamba": lambda: language("mamba", vocab_size=96, hidden_size=16, num_hidden_layers=1),
    **{kind: partial(language, kind, "MaskedLM", **TEXT) for kind in ("bert", "roberta")},
    "t5": lambda: language(
        "t5",
        "Seq2SeqLM",
        vocab_size=96,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=1,
        decoder_start_token_id=0,
    ),
    "bart": lambda: language("bart", "Seq2SeqLM", **SEQUENCES),
    "wav2vec2": lambda: speech("wav2vec2"),
    "hubert": lambda: speech("hubert"),
    "whisper": whisper,
}


def passes(name, devices, seed):
    torch.manual_seed(seed)
    began = time.monotonic()
    try:
        report = zooparity.torch.compare(
            *NETWORKS[name](), devices, optimizer=torch.optim.AdamW, steps=3, seed=seed
        )
    except zooparity.BadRequestError as error:
        print(f"{name}, {devices}, seed {seed}: refused: {str(error)[:2000]}", flush=True)
        return False
    worst = max(
        (each for each in report.audits if each.ratio >= 0),
        key=lambda each: each.ratio,
        default=None,
    )
    print(
        f"{name}, {devices}, seed {seed}, {time.monotonic() - began:.0f} s: "
        f"{report.headline.word}, worst ratio {worst and f'{worst.ratio:.2g} ({worst.tensor})'}"
    )
    if report.verdict != zooparity.VERDICT_PASS:
        print("   ", report.reason, *(f"\n    {x.tensor}: {x.detail}" for x in report.findings[:3]))
    sys.stdout.flush()
    return report.verdict == zooparity.VERDICT_PASS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(NETWORKS)}")
    parser.add_argument("--device", action="append", help="once for each side; default: cpu")
    parser.add_argument("--dtype", action="append", choices=["fp32", "bf16", "f16"])
    parser.add_argument("--runs", type=int, default=1, help="of each network in each type")
    parser.add_argument("--seed", type=int, help="default: a new one for each run")
    parser.add_argument("--part", default="1/1", help="I/N: every Nth network, from the Ith on")
    flags = parser.parse_args()
    part, parts = map(int, flags.part.split("/"))
    outcomes = []
    for dtype in flags.dtype or ["fp32", "bf16"]:
        devices = [
            each if dtype == "fp32" else f"{each}{',' if ':' in each else ':'}dtype={dtype}"
            for each in flags.device or ["cpu"]
        ]
        for name in (flags.names or list(NETWORKS))[part - 1 :: parts] * flags.runs:
            outcomes.append(passes(name, devices, flags.seed or secrets.randbits(31)))
    print(f"PyTorch {torch.__version__}: {sum(outcomes)} of {len(outcomes)} runs passed")
    return min(outcomes.count(False), 100)


if __name__ == "__main__":
    sys.exit(main())
