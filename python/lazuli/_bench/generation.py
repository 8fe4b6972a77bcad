"""The engines of the mode `generate`, whose step is a whole reply to a prompt."""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .cases import Case, peers_device, prompt_in

NEW_TOKENS = 32


class Replier:
    """Every engine goes on with the prompt's own first tokens, so that their logits compare."""

    def __init__(self, reply: Callable[[Tensor, Callable[[], None]], Tensor]) -> None:
        """`reply` gives the logits, and ticks before the prompt and after each token."""
        self._reply = reply
        #: Of each reply, in tokens a second: reading the prompt, and generating.
        self.rates: list[tuple[float, float]] = []

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        prompt = prompt_in(args, kwargs)
        times: list[float] = []
        logits = self._reply(prompt, lambda: times.append(time.perf_counter()))
        start, first, *_, last = times
        self.rates.append((prompt.shape[1] / (first - start), (NEW_TOKENS - 1) / (last - first)))
        return [logits]


def continuation(prompt: Tensor) -> Tensor:
    return prompt[:, torch.arange(NEW_TOKENS) % prompt.shape[1]]


class _Streamer:
    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick

    def put(self, _tokens: Tensor) -> None:
        self._tick()

    def end(self) -> None:
        pass


def _through_generate(model: Any, device: str | None = None, **options: Any) -> Replier:
    device = device or peers_device()
    model.to(device)

    def reply(prompt: Tensor, tick: Callable[[], None]) -> Tensor:
        tokens = iter(continuation(prompt).T[:, :, None])
        result = model.generate(
            prompt.to(device),
            max_new_tokens=NEW_TOKENS,
            do_sample=False,
            eos_token_id=[],
            logits_processor=[lambda _, scores: scores.scatter(1, next(tokens).to(device), 1e9)],
            streamer=_Streamer(tick),
            output_logits=True,
            return_dict_in_generate=True,
            **options,
        )
        return torch.cat([each.cpu() for each in result.logits])

    return Replier(reply)


def _eager(case: Case) -> Replier:
    return _through_generate(case.model)


def _lazy(case: Case) -> Replier:
    import lazuli  # noqa: F401

    return _through_generate(case.model.to("lazy"), "lazy")


def _capture(case: Case) -> Replier:
    import lazuli

    model: Any = case.model.to("lazy")
    model.forward = lazuli.capture(model.forward)
    return _through_generate(model, "lazy", cache_implementation="static")


def _compiled(case: Case, backend: str) -> Replier:
    model: Any = case.model
    model.forward = torch.compile(model.forward, backend=backend)
    return _through_generate(model, cache_implementation="static")


ENGINES: dict[str, Callable[[Case], Replier]] = {
    "eager": _eager,
    "inductor": lambda case: _compiled(case, "inductor"),
    "lazy": _lazy,
    "capture": _capture,
    "compile": lambda case: _compiled(case, "lazuli"),
}
