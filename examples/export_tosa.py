"""Exports DistilGPT2 to TOSA, and runs what it saved."""

import argparse

import lazuli
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", help="such as gpt2.mlir; the weights go beside it")
parser.add_argument("--model", default="distilbert/distilgpt2")
options = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
model = transformers.AutoModelForCausalLM.from_pretrained(options.model, use_cache=False)
ids = tokenizer("One, two, three,", return_tensors="pt").input_ids

lazuli.export(model, (ids,), target="tosa", weights="arguments").save(options.output)

for name, logits in ("eager", model(ids).logits), ("TOSA", lazuli.load(options.output)(ids)):
    print(f"{name} goes on with {tokenizer.decode(logits[0, -1].argmax())!r}")
