import pytest
import torch
import torch.nn.functional as F
from counters import compiles
from front_ends import FRONT_ENDS

COUNT = 200_000


def weights(x):
    return x.new_tensor([1.0, 0, 0, 3])


# How to draw, given a vector of ones, then the mean and the standard deviation.
DISTRIBUTIONS = {
    "uniform": (lambda x: x.uniform_(2, 5), 3.5, 0.75**0.5),
    "uniform_double": (lambda x: x.double().uniform_(), 0.5, 12**-0.5),
    "normal": (lambda x: x.normal_(1, 3), 1, 3),
    "randn": (lambda x: torch.randn(COUNT, device=x.device), 0, 1),
    "exponential": (lambda x: x.exponential_(4), 0.25, 0.25),
    "bernoulli": (lambda x: x.bernoulli_(0.2), 0.2, 0.4),
    "bernoulli_tensor": (lambda x: (x * 0.9).bernoulli(), 0.9, 0.3),
    "randint": (lambda x: torch.randint(-3, 4, (COUNT,), device=x.device), 0, 2),
    "random_bytes": (lambda x: x.byte().random_(), 127.5, 73.9),
    "multinomial": (lambda x: weights(x).multinomial(COUNT, replacement=True), 2.25, 1.299),
    "multinomial_once": (lambda x: weights(x).expand(COUNT, 4).multinomial(1)[:, 0], 2.25, 1.299),
    "randperm": (lambda x: torch.randperm(COUNT, device=x.device) / COUNT, 0.5, 12**-0.5),
    "dropout": (lambda x: F.dropout(x, 0.2), 1, 0.5),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distribution(name, front_end):
    draw, mean, deviation = DISTRIBUTIONS[name]

    def twice(x):
        return draw(x.clone()), draw(x.clone())

    inputs, noise = [torch.ones(COUNT)], 5 / COUNT**0.5
    for way, (draws, _) in FRONT_ENDS[front_end](twice, inputs, (twice(*inputs), inputs)):
        first, second = (x.double() for x in draws)
        assert first.mean() == pytest.approx(mean, abs=deviation * noise), way
        assert first.std() == pytest.approx(deviation, rel=2 * noise), way
        correlations = torch.stack([first, first.roll(1), second]).corrcoef()
        assert correlations.triu(1).abs().max() < noise, way


def test_the_seed_decides_and_compiles_nothing():
    def draw(seed):
        torch.manual_seed(seed)
        return torch.rand(64, device="lazy").cpu()

    first, before = draw(1), compiles()
    assert torch.equal(draw(1), first)
    assert not torch.equal(draw(2), first)
    assert compiles() == before


def test_dropout_masks_its_gradient_alike():
    x = torch.ones(1000, device="lazy", requires_grad=True)
    y = F.dropout(x, 0.3)
    y.sum().backward()
    torch.testing.assert_close(x.grad.cpu(), y.detach().cpu())


@pytest.mark.parametrize("cut", [False, True])
def test_attention_drops_the_same_weights_in_both_directions(cut):
    query, key = (torch.randn(2, 3, 32, 32, requires_grad=True) for _ in range(2))
    value, seed = torch.eye(32).expand(2, 3, 32, 32), torch.randn(2, 3, 32, 32)
    # With these values, the result is the weights after dropout.
    weights = F.scaled_dot_product_attention(
        query.to("lazy"), key.to("lazy"), value.to("lazy"), dropout_p=0.25
    )
    if cut:
        torch._lazy.mark_step()
    gradients = torch.autograd.grad(weights, (query, key), seed.to("lazy"))

    kept = weights.detach().cpu() != 0
    expected = F.scaled_dot_product_attention(query, key, value) * kept / 0.75
    assert kept.float().mean() == pytest.approx(0.75, abs=0.03)
    torch.testing.assert_close(weights.cpu(), expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, (query, key), seed))


SAMPLERS = {
    "cauchy": lambda x: x.cauchy_(1, 2),
    "dirichlet": lambda x: torch._sample_dirichlet(torch.stack([x * 0.3, x * 2], 1))[:, 0],
    "gamma below one": lambda x: torch._standard_gamma(x * 0.4),
    "gamma": lambda x: torch._standard_gamma(x * 7),
    "geometric": lambda x: x.geometric_(0.2),
    "log_normal": lambda x: x.log_normal_(1, 0.5),
    "normal": lambda x: torch.normal(x * 3, x * 2),
    "poisson, rare": lambda x: torch.poisson(x * 3),
    "poisson": lambda x: torch.poisson(x * 40),
    "randint_like": lambda x: torch.randint_like(x, 3, 9),
    "rrelu": lambda x: torch.rrelu(-x, training=True),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_distribution_is_eagers(name):
    """Kolmogorov and Smirnov's test, which chance fails once in a million times."""
    size = 100_000
    ours, eagers = (
        SAMPLERS[name](torch.ones(size, device=device)).cpu().sort()[0]
        for device in ("lazy", "cpu")
    )
    gap = torch.searchsorted(ours, eagers, right=True) - torch.searchsorted(
        eagers, eagers, right=True
    )
    assert gap.abs().max() / size < 2.7 * (2 / size) ** 0.5
