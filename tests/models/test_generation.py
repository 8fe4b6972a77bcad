import copy

import lazuli
import pytest
import torch
import transformers
from counters import count
from hub import reachable

pytestmark = pytest.mark.hub

PROMPTS = [
    "The history of the",
    "In a small town by the sea, there lived an old",
    "A compiler is a program that turns",
]


@pytest.fixture(scope="module")
def generate():
    name = reachable("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        name, padding_side="left", pad_token="<|endoftext|>"
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    models = {"cpu": model, "lazy": copy.deepcopy(model).to("lazy")}
    models["capture"] = captured = copy.deepcopy(models["lazy"])
    captured.forward = lazuli.capture(captured.forward)

    def run(way, prompt, length, **options):
        device = "cpu" if way == "cpu" else "lazy"
        inputs = tokenizer(prompt, return_tensors="pt", padding=True).to(device)
        return (
            models[way]
            .generate(**inputs, max_new_tokens=length, min_new_tokens=length, **options)
            .tolist()
        )

    return run


def test_greedy_tokens_and_no_kernel_for_a_third_prompt(generate):
    for prompt in PROMPTS:
        before = count("KernelCompile")
        assert generate("lazy", prompt, 50) == generate("cpu", prompt, 50)
    assert count("KernelCompile") == before


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_second_prompt_length_needs_no_further_kernel(dtype):
    config = transformers.LlamaConfig(
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=1000,
        eos_token_id=None,
        pad_token_id=0,
    )
    model = transformers.LlamaForCausalLM(config).eval().to("lazy", dtype)
    for length in 40, 200:
        before = count("KernelCompile") + count("KernelLoad")
        model.generate(torch.randint(1, 1000, (1, length)).to("lazy"), max_new_tokens=6)
    assert count("KernelCompile") + count("KernelLoad") == before


@pytest.mark.parametrize(
    "options", [{"num_beams": 3}, {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2}], ids=str
)
def test_searches_on_a_padded_batch(generate, options):
    assert generate("lazy", PROMPTS[:2], 10, **options) == generate(
        "cpu", PROMPTS[:2], 10, **options
    )


def test_sampling_obeys_the_seed(generate):
    def sample(seed):
        torch.manual_seed(seed)
        return generate(
            "lazy", PROMPTS[0], 12, do_sample=True, top_k=40, top_p=0.9, temperature=0.8
        )

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize("prompt", [PROMPTS[0], PROMPTS[1:]], ids=["one", "padded"])
def test_a_captured_step_serves_each_new_cache(generate, prompt):
    expected = generate("cpu", prompt, 20)
    for _ in range(2):
        before = count("Replayed")
        assert generate("capture", prompt, 20, cache_implementation="static") == expected
    assert count("Replayed") - before >= 18  # one may be traced as a check
