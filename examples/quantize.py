"""Quantizes a pretrained language model with torchao, and compares each scheme with float32."""

import argparse
import codecs
import contextlib
import io
import statistics
import time

import lazuli
import torch
import transformers
from torchao import quantization as ao

SCHEMES = {
    "float32": None,
    "int8-weights": ao.Int8WeightOnlyConfig(),
    "int8": ao.Int8DynamicActivationIntxWeightConfig(torch.int8),
    "int4-weights": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)),
    "int4": ao.Int8DynamicActivationIntxWeightConfig(torch.int4),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=list(SCHEMES))
parser.add_argument("--tokens", type=int, default=64, help="so many in a reply")
options = parser.parse_args()
if options.tokens < 2:
    parser.error("a rate needs at least two tokens")


def english_text():
    """The Zen of Python, which every Python has."""
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    return codecs.decode(this.s, "rot13")


def load():
    return transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)


def megabytes(model):
    def parts(weight):
        if not hasattr(weight, "qdata"):
            return [weight]
        return [getattr(weight, name) for name in weight.__tensor_flatten__()[0]]

    return sum(part.nbytes for weight in model.parameters() for part in parts(weight)) / 1e6


class Clock(transformers.generation.BaseStreamer):
    def __init__(self):
        self.times = []

    def put(self, tokens):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def rates(model, prompt):
    """Tokens a second, for the prompt and for the reply."""
    clock = Clock()
    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        min_new_tokens=options.tokens,
        max_new_tokens=options.tokens,
        do_sample=False,
        cache_implementation="static",
        streamer=clock,
    )
    start, first, *rest = clock.times
    return prompt.numel() / (first - start), len(rest) / (rest[-1] - first)


torch.set_grad_enabled(False)
transformers.logging.disable_progress_bar()
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
prompt = tokenizer(english_text(), return_tensors="pt")["input_ids"]
expected = load()(prompt).logits[0]

print("| Scheme | Checkpoint, MB | Prompt | Reply | Same next token | Perplexity |")
print("| --- " * 6 + "|")
for scheme in options.schemes:
    model = load()
    if SCHEMES[scheme]:
        ao.quantize_(model, SCHEMES[scheme])
    size = megabytes(model)
    model.to("lazy")
    logits = model(prompt.to("lazy")).logits[0].cpu()
    agreement = (logits.argmax(1) == expected.argmax(1)).float().mean()
    perplexity = torch.nn.functional.cross_entropy(logits[:-1], prompt[0, 1:]).exp()
    model.forward = lazuli.capture(model.forward)
    replies = [rates(model, prompt.to("lazy")) for _ in range(6)][3:]  # the first ones compile
    reading, writing = map(statistics.median, zip(*replies, strict=True))
    speeds = f"{reading:.0f} | {writing:.0f}"
    print(f"| {scheme} | {size:.0f} | {speeds} | {agreement:.0%} | {perplexity:.1f} |", flush=True)
