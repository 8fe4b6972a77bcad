"""Builds a language model into a file with two functions, which share a key-value cache."""

import argparse

import lazuli
import torch
import transformers

HELD = "keys", "values", "cumulative_length"


class WithCache(torch.nn.Module):
    """The cache's tensors are buffers, and so become the file's state."""

    def __init__(self, model: transformers.PreTrainedModel, context: int) -> None:
        super().__init__()
        self.model, self.context = model, context
        cache = transformers.StaticCache(model.config, max_cache_len=context)
        model(torch.zeros(1, 1, dtype=torch.int64), past_key_values=cache)
        for number, layer in enumerate(cache.layers):
            if layer.is_sliding:
                raise ValueError("a cache with a sliding window cannot be exported")
            for name in HELD:
                self.register_buffer(f"{name}_{number}", torch.zeros_like(getattr(layer, name)))

    def forward(self, input_ids: torch.Tensor) -> dict[str, torch.Tensor]:
        cache = transformers.StaticCache(self.model.config, max_cache_len=self.context)
        for number, layer in enumerate(cache.layers):
            keys, values, length = (getattr(self, f"{name}_{number}") for name in HELD)
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values, layer.cumulative_length = keys, values, length
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits
        return {"logits": logits[:, -1].float()}


@torch.no_grad()
def bundled(model: transformers.PreTrainedModel, context: int, prompt: int) -> lazuli.Bundle:
    """`prefill` takes any number of tokens, and is fastest for `prompt` of them."""
    decoder = WithCache(model.eval(), context)
    ids = torch.zeros(1, prompt, dtype=torch.int64)
    length = torch.export.Dim("length", max=context)
    return lazuli.bundle(
        {
            "prefill": lazuli.export(decoder, (ids,), dynamic_shapes=[{1: length}]),
            "decode": lazuli.export(decoder, (ids[:, :1],)),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--format", choices=["float32", "bfloat16", "int8", "int4"], default="int8")
    parser.add_argument("--context", type=int, default=1024, help="the most tokens in all")
    parser.add_argument("--cpu", default="x86-64")
    options = parser.parse_args()

    dtype = getattr(torch, options.format)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=dtype if dtype.is_floating_point else torch.float32
    )
    if not dtype.is_floating_point:
        from torchao import quantization

        quantization.quantize_(model, quantization.Int8DynamicActivationIntxWeightConfig(dtype))
    both = bundled(model, options.context, prompt=max(options.context // 8, 2))
    lazuli.build(both, options.output, options.cpu)


if __name__ == "__main__":
    main()
