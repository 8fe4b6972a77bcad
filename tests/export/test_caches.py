"""A decoder's step, with its cache as an argument."""

import copy

import lazuli
import pytest
import torch
import transformers
from export_models import assert_near
from torch.export import Dim, ShapesCollection

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 100}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2}
IDS = torch.tensor([[5, 17, 3, 99, 42, 8, 61, 20]])


@torch.no_grad()
def after_prompt(model, cache):
    return model(IDS[:, :4], past_key_values=cache).past_key_values


def assert_decodes(module, model, cache):
    for position in range(4, 8):
        results = module(IDS[:, position, None], past_key_values=cache)
        logits = results if torch.is_tensor(results) else results[0]
        assert_near(logits[:, 0], model(IDS).logits[:, position])
    assert cache.get_seq_length() == 8


@pytest.fixture(scope="module")
def model():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).eval()


@pytest.mark.parametrize("target", ["torch", "linalg", "tosa", "stablehlo"])
def test_a_static_cache_is_updated_in_place(model, target):
    cache = after_prompt(model, transformers.StaticCache(model.config, max_cache_len=12))
    module = lazuli.export(model, (IDS[:, :1],), {"past_key_values": cache}, target)
    assert cache.get_seq_length() == 4
    assert [result.name for result in module.signature.results] == ["logits"]
    assert_decodes(module, model, cache)


@pytest.mark.parametrize("target", ["linalg", "stablehlo"])
def test_a_cache_that_grows_gets_new_tensors(model, target):
    cache, shapes = after_prompt(model, None), ShapesCollection()
    for layer in cache.layers:
        shapes[layer.keys] = shapes[layer.values] = {2: Dim.DYNAMIC}
    module = lazuli.export(model, (IDS[:, :1],), {"past_key_values": cache}, target, shapes)
    assert module.signature.results[1].name == "past_key_values_layers_0_keys"
    assert_decodes(module, model, copy.deepcopy(cache))


def test_a_cache_that_counts_in_python_is_refused():
    config = transformers.MistralConfig(**SIZES, sliding_window=3)
    model = transformers.MistralForCausalLM(config).eval()
    with pytest.raises(NotImplementedError, match="changes layers_0_cumulative_length"):
        lazuli.export(model, (IDS[:, :1],), {"past_key_values": after_prompt(model, None)})


class State:
    def __init__(self):
        self.first, self.second, self.position = torch.zeros(1), torch.zeros(1), 1


def test_an_objects_other_attributes_must_stay_as_they_were():
    state, x = State(), torch.ones(1)
    module = lazuli.export(lambda x, state: x * state.position + state.first, (x, state))
    assert module(x, state) == 1
    state.position = 5
    with pytest.raises(ValueError, match="a State whose position is 1, not 5"):
        module(x, state)


def test_a_step_that_makes_two_attributes_share_a_tensor_is_refused():
    def step(x, state):
        state.first = state.second = x + state.first.add_(1)
        return x

    with pytest.raises(NotImplementedError, match="one tensor in two places"):
        lazuli.export(step, (torch.ones(1), State()))
