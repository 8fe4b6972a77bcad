"""What the built-in models are made with."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .cases import Case

#: It is told whether the model will train.
Builder = Callable[[bool], Case]


class _Classifier(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Any:
        logits = self.model(images)
        return logits if labels is None else nn.functional.cross_entropy(logits, labels)


class Transformer(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Tensor) -> Any:
        output = self.model(**inputs)
        return output.loss if "labels" in inputs else output.logits


@torch.no_grad()
def fit_statistics(model: nn.Module, images: Tensor) -> None:
    """With a new batch norm's statistics, activations vanish or overflow."""

    def fit(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))

    norms = [layer for layer in model.modules() if hasattr(layer, "running_var")]
    hooks = [norm.register_forward_pre_hook(fit) for norm in norms]
    model.eval()(images)
    for hook in hooks:
        hook.remove()


def classify(model: nn.Module, batch: int, trains: bool) -> Case:
    images = torch.randn(batch, 3, 224, 224)
    fit_statistics(model, images)
    return Case(_Classifier(model), (images, torch.randint(1000, (batch,)))[: 1 + trains])


def torchvision_classifier(name: str, batch: int, trains: bool) -> Case:
    import torchvision

    return classify(torchvision.models.get_model(name), batch, trains)


def hugging_face(model_class: str, **settings: Any) -> Any:
    import transformers

    kind = getattr(transformers, model_class)
    return kind(kind.config_class(**settings, use_cache=False))
