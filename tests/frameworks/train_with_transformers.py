"""Trains a small GPT-2 with Hugging Face's Trainer, and saves its weights at the given path."""

import sys

import torch
import transformers

transformers.set_seed(1)
config = transformers.GPT2Config(
    vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
)
model = transformers.GPT2LMHeadModel(config)
samples = [{"input_ids": row, "labels": row} for row in torch.randint(64, (32, 16))]
arguments = transformers.TrainingArguments(
    "output",
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    num_train_epochs=1,
    logging_steps=1,
    save_strategy="no",
    report_to=[],
    use_cpu=True,
)
transformers.Trainer(model, arguments, train_dataset=samples).train()
torch.save(model.state_dict(), sys.argv[1])
