"""Exports published architectures with both of PyTorch's exporters, and runs each file.

A file passes if zooparity gives ONNX Runtime's outputs, and a training step passes on two code
paths of oneDNN. It needs timm, transformers, onnx, onnxscript, onnxruntime and safetensors.
"""

import argparse
import collections
import contextlib
import io
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from safetensors.numpy import save_file

# The smallest of each family. A name with a dot is torchvision's.
MODELS = """
    tv.convnext_tiny tv.swin_t tv.swin_v2_t tv.efficientnet_b0 tv.mobilenet_v3_small tv.mnasnet0_5
    tv.regnet_y_400mf tv.shufflenet_v2_x0_5 tv.squeezenet1_1 tv.googlenet
    vit_tiny_patch16_224 deit_tiny_distilled_patch16_224 beit_base_patch16_224 cait_xxs24_224
    eva02_tiny_patch14_224 xcit_nano_12_p16_224 pit_ti_224 pvt_v2_b0 twins_svt_small levit_128s
    crossvit_tiny_240 coat_lite_tiny convit_tiny visformer_tiny nest_tiny_jx davit_tiny
    maxvit_pico_rw_256 coatnet_nano_rw_224 mobilevit_xxs mobilevitv2_050 edgenext_xx_small
    efficientformer_l1 efficientvit_b0 efficientvit_m0 fastvit_t8 repvit_m0_9 tiny_vit_5m_224
    focalnet_tiny_srf convnextv2_atto inception_next_atto poolformer_s12 caformer_s18
    mixer_s32_224 resmlp_12_224 gmlp_ti16_224 convmixer_768_32 mambaout_femto starnet_s050
    mobilenetv4_conv_small ghostnet_050 lcnet_050 rexnet_100 mixnet_s repvgg_a0 mobileone_s0
    hgnetv2_b0 dla34 ese_vovnet19b_dw cs3darknet_focus_s resnest14d skresnet18 ecaresnet26t
    resnetv2_50x1_bit nf_regnet_b0
""".split()  # noqa: SIM905
# Tiny ones of the library `transformers`.
TEXT_MODELS = """
    bert roberta xlm-roberta distilbert albert electra mpnet deberta deberta-v2 modernbert roformer
    mobilebert convbert squeezebert layoutlm ernie esm gpt2 gpt_neox gptj gpt_bigcode codegen opt
    bloom falcon mpt llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 olmo2 stablelm
    starcoder2 cohere granite biogpt xglm t5 bart marian pegasus m2m_100 clip_text_model
""".split()  # noqa: SIM905
# Each family calls these sizes by some of their names.
TINY = {
    1: "num_hidden_layers num_decoder_layers encoder_layers decoder_layers pad_token_id",
    2: "num_key_value_heads bos_token_id eos_token_id decoder_start_token_id mask_token_id",
    4: "num_attention_heads encoder_attention_heads decoder_attention_heads rotary_dim",
    8: "head_dim d_kv",
    32: "hidden_size embedding_size word_embed_proj_dim intra_bottleneck_size true_hidden_size",
    48: "intermediate_size ffn_dim encoder_ffn_dim decoder_ffn_dim d_ff hidden_dim vocab_size",
}
EXPORTERS = {"dynamo": {"dynamo": True}, "torchscript": {"dynamo": False, "opset_version": 17}}
CLASSES, TOLERANCE = 7, 1e-4


class TextClassifier(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        usual = transformers.AutoConfig.for_model(family)
        known = {*usual.to_dict(), *usual.attribute_map}
        sizes = {
            name: size for size, names in TINY.items() for name in names.split() if name in known
        }
        self.body = transformers.AutoModel.from_config(type(usual)(**sizes))
        self.body.config.use_cache = False
        self.head = torch.nn.Linear(32, CLASSES)

    def forward(self, data, mask):
        targets = {"decoder_input_ids": data} if self.body.config.is_encoder_decoder else {}
        return self.head(self.body(input_ids=data, attention_mask=mask, **targets)[0].mean(1))


def build_for_text(family):
    torch.manual_seed(1)
    model = TextClassifier(family)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    mask = (torch.arange(9) < torch.tensor([[9], [6]])).long()
    return model.eval(), {"data": torch.randint(3, 48, (2, 9)).where(mask == 1, 1), "mask": mask}


def build(name):
    """With no scale at zero, and with running statistics that suit its weights."""
    torch.manual_seed(1)
    if name.startswith("tv."):
        model, size = torchvision.models.get_model(name[3:], num_classes=CLASSES), 64
    else:
        model = timm.create_model(name, num_classes=CLASSES)
        settings = model.default_cfg
        size = settings["input_size"][-1] if settings.get("fixed_input_size") else 128
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm1d):
            module.momentum = 1
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.abs().max() < 1e-4:
                parameter.normal_(std=0.05)
        model.train()(torch.randn(4, 3, size, size))
    return model.eval(), {"data": torch.randn(2, 3, size, size)}


def compare(folder, *flags):
    command = ["zooparity", "compare", "--backend", "onednn", "--backend", "onednn:layout=nchw"]
    command += ["--model", folder / "net.onnx", "--data", folder / "batch.safetensors"]
    command += ["--seed", "1", "--no-reproducers", "--json", "-", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(run.stdout or "{}")
    return run.returncode, report, report.get("headline") or run.stderr.strip()


def outcome_of(model, inputs, exporter, folder):
    path, options = folder / "net.onnx", {"input_names": list(inputs), **EXPORTERS[exporter]}
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            torch.onnx.export(model, tuple(inputs.values()), path, **options)
        session = onnxruntime.InferenceSession(path)
    except Exception as error:
        return "not exported", str(error).splitlines()[0]
    batch = {name: tensor.numpy() for name, tensor in inputs.items()}
    expected = session.run(None, {x.name: batch[x.name] for x in session.get_inputs()})[0].ravel()
    save_file({**batch, "label": np.array([1, 2])}, folder / "batch.safetensors")
    code, report, words = compare(folder, "--mode", "inference", "--keep-outputs")
    if code != 0:
        return "refused" if code == 2 else "inference does not pass", words
    distance = np.linalg.norm(report["outputs"][0]["values"] - expected) / np.linalg.norm(expected)
    if not distance < TOLERANCE:
        return "other outputs", f"{distance:.1e}"
    code, _, words = compare(folder, "--optimizer", "adamw")
    return ("pass", f"{distance:.1e}") if code == 0 else ("training does not pass", words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS + TEXT_MODELS)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=list(EXPORTERS))
    options = parser.parse_args()
    tally = collections.Counter()
    for name in options.models:
        network = build_for_text(name) if name in TEXT_MODELS else build(name)
        for exporter in options.exporters:
            with tempfile.TemporaryDirectory() as scratch:
                outcome, detail = outcome_of(*network, exporter, Path(scratch))
            tally[outcome] += 1
            print(f"{name}, {exporter}: {outcome}: {detail}", flush=True)
    print(dict(tally))
