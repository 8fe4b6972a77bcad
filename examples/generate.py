"""Continues a text with DistilGPT2."""

import argparse

import lazuli  # noqa: F401
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default="The best thing about compilers is")
parser.add_argument("--model", default="distilbert/distilgpt2")
parser.add_argument("--tokens", type=int, default=30)
options = parser.parse_args()

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
model = transformers.AutoModelForCausalLM.from_pretrained(options.model).to("lazy")
prompt = tokenizer(options.prompt, return_tensors="pt").to("lazy")
tokens = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)
print(tokenizer.decode(tokens[0].tolist()))
