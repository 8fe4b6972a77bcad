"""Where a model depends on how an input lies in memory, its module takes that layout alone."""

import lazuli
import pytest
import torch

PLAIN = torch.arange(6.0).view(2, 3)
TRANSPOSED = PLAIN.t().contiguous().t()


def through_contiguous(scale, x):
    x.contiguous().add_(scale)
    return x * 2


def through_reshape(scale, x):
    flat = x.reshape(-1)
    x.add_(scale)
    return flat * 2


def by_branch(scale, x):
    return x * scale if x[:, None].is_contiguous() else x


@pytest.mark.parametrize("target", ["torch", "tosa"])
@pytest.mark.parametrize("function", [through_contiguous, through_reshape, by_branch])
@pytest.mark.parametrize(("example", "other"), [(PLAIN, TRANSPOSED), (TRANSPOSED, PLAIN)])
def test_only_the_examples_layout_is_taken(function, example, other, target, tmp_path):
    lazuli.export(function, (3,), {"x": example.clone()}, target).save(tmp_path / "m.mlir")
    module, found, expected = lazuli.load(tmp_path / "m.mlir"), example.clone(), example.clone()
    assert torch.equal(module(found), function(3, expected))
    assert torch.equal(found, expected)
    with pytest.raises(ValueError, match="depends on how x lies in memory"):
        module(other.clone())


@torch.inference_mode()
@pytest.mark.parametrize(("example", "other"), [(PLAIN, TRANSPOSED), (TRANSPOSED, PLAIN)])
def test_a_write_shows_in_inference_mode(example, other):
    module = lazuli.export(through_contiguous, (3, example.clone()))
    with pytest.raises(ValueError, match="lies in memory"):
        module(other.clone())


def test_an_example_with_gaps_is_refused():
    with pytest.raises(NotImplementedError, match="how x lies in memory"):
        lazuli.export(through_contiguous, (3, torch.ones(4, 4)[:, :2]))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_other_models_take_any_layout(mode):
    def step(cache, x):
        cache[0] = x.reshape(-1).contiguous()[:3]
        return cache * 2

    with mode():
        module = lazuli.export(step, (PLAIN.clone(), PLAIN.clone()))
    assert torch.equal(module(TRANSPOSED.clone(), TRANSPOSED + 1), step(PLAIN.clone(), PLAIN + 1))


def test_a_model_that_uses_vmap():
    function = torch.vmap(lambda row: row.reshape(-1).cumsum(0))
    module = lazuli.export(function, (PLAIN.clone(),))
    assert torch.equal(module(TRANSPOSED.clone()), function(TRANSPOSED))
