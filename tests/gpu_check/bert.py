"""BERT-base, for `lazuli bench`."""

import torch
import transformers
from sizes import pick


def get_module():
    config = transformers.BertConfig(num_hidden_layers=pick(12, 1))
    batch = pick(32, 2)
    inputs = {"input_ids": torch.randint(30000, (batch, 128)), "labels": torch.arange(batch) % 2}
    return transformers.BertForSequenceClassification(config), inputs
