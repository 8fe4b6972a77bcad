"""Trains a small BERT on several processes: torchrun --nproc-per-node 2 train_distributed.py"""

import argparse

import lazuli
import torch
import torch.distributed as dist
import torch.distributed.nn  # if PyTorch imports it later, the group can never be destroyed
import transformers
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--compile", action="store_true", help="use torch.compile, not the lazy device")
options = parser.parse_args()
dist.init_process_group("gloo")

torch.manual_seed(0)  # so that all start from the same weights
config = transformers.BertConfig(
    vocab_size=16, hidden_size=64, num_hidden_layers=2, num_attention_heads=4, intermediate_size=128
)
device = "cpu" if options.compile else "lazy"
model = transformers.BertForSequenceClassification(config).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
if options.compile:
    model = torch.compile(DistributedDataParallel(model), backend="lazuli")

torch.manual_seed(1 + dist.get_rank())  # so that each draws other data
for step in range(30):
    ids = torch.randint(16, (16, 8)).to(device)
    optimizer.zero_grad()
    loss = model(ids, labels=ids[:, 0] % 2).loss
    loss.backward()
    if not options.compile:
        lazuli.average_gradients(model)
    optimizer.step()
    if dist.get_rank() == 0:
        print(f"step {step}: loss {loss.item():.3f}")
dist.destroy_process_group()
