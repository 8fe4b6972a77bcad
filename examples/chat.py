"""Chats with a small pretrained model. Each line that you type is a message."""

import argparse
import sys
import time

import lazuli
import torch
import transformers


class TimedStreamer(transformers.TextStreamer):
    def __init__(self, tokenizer):
        super().__init__(tokenizer, skip_prompt=True, skip_special_tokens=True)
        self.times = []

    def put(self, tokens):
        self.times.append(time.perf_counter())
        super().put(tokens)

    def speed(self):
        start, first, *rest = self.times
        rate = f", then {len(rest) / (rest[-1] - first):.1f} tokens a second" if rest else ""
        return f"[first token in {first - start:.2f} s{rate}]"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="bfloat16")
parser.add_argument("--tokens", type=int, default=200, help="at most so many in a reply")
parser.add_argument("--context", type=int, default=2048, help="older messages are forgotten")
parser.add_argument("--sample", action="store_true", help="do not always take the likeliest token")
options = parser.parse_args()
if options.tokens < 1:
    parser.error("a reply needs at least one token")

tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
if not tokenizer.chat_template:
    sys.exit(f"{options.model} has no chat template; generate.py continues a plain text")
model = transformers.AutoModelForCausalLM.from_pretrained(
    options.model, dtype=getattr(torch, options.dtype)
).to("lazy")
model.forward = lazuli.capture(model.forward)
cache = transformers.StaticCache(model.config, options.context)


def prompt_for(messages):
    """Drops the oldest messages until the reply has room. Gives None if the last is too long."""
    while messages:
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        if prompt["input_ids"].shape[1] + options.tokens <= options.context:
            return prompt.to("lazy")
        messages = messages[2:]
    return None


messages = []
print("Type a message, or Ctrl-D to leave.", file=sys.stderr)
for line in filter(str.strip, sys.stdin):
    question = {"role": "user", "content": line.strip()}
    prompt = prompt_for([*messages, question])
    if prompt is None:
        print("That message and its reply do not fit; raise --context.", file=sys.stderr)
        continue
    cache.reset()
    streamer = TimedStreamer(tokenizer)
    tokens = model.generate(
        **prompt,
        past_key_values=cache,
        max_new_tokens=options.tokens,
        do_sample=options.sample,
        streamer=streamer,
    )
    reply = tokens[0, prompt["input_ids"].shape[1] :].tolist()
    messages += [
        question,
        {"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)},
    ]
    print(streamer.speed(), file=sys.stderr)
