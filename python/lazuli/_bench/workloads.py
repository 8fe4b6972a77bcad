"""Single steps of well-known models, each in one mode, with random weights."""

from typing import Any

import torch
from torch import Tensor, nn

from .cases import Case
from .models import Builder, Transformer, fit_statistics, hugging_face, torchvision_classifier


def _bert(batch: int, length: int, is_padded: bool = False) -> Builder:
    def build(trains: bool) -> Case:
        model = Transformer(hugging_face("BertForSequenceClassification"))
        inputs = {"input_ids": torch.randint(1, 30000, (batch, length))}
        if is_padded:
            used = torch.arange(length) < torch.randint(length // 4, length, (batch, 1))
            inputs = {"input_ids": inputs["input_ids"] * used, "attention_mask": used.long()}
        return Case(model, (), inputs | ({"labels": torch.randint(2, (batch,))} if trains else {}))

    return build


def _distilgpt2(_trains: bool) -> Case:
    model = Transformer(hugging_face("GPT2LMHeadModel", n_layer=6))
    return Case(model, (), {"input_ids": torch.randint(1, 30000, (1, 128))})


class _Detections(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Any:
        (found,) = self.model([image])
        return found["scores"], found["masks"].sum()


def _mask_rcnn(_trains: bool) -> Case:
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    model = maskrcnn_resnet50_fpn(
        weights=None,
        weights_backbone=None,
        min_size=480,
        max_size=640,
        rpn_post_nms_top_n_test=300,
        box_score_thresh=0.0,
        box_detections_per_img=20,
    )
    image = torch.rand(3, 480, 640)
    fit_statistics(model.backbone, model.transform([image])[0].tensors)
    return Case(_Detections(model), (image,))


def _resnet(name: str, batch: int) -> Builder:
    return lambda trains: torchvision_classifier(name, batch, trains)


WORKLOADS: dict[str, Builder] = {
    "bert_infer": _bert(1, 128),
    "bert_padded_infer": _bert(8, 64, is_padded=True),
    "distilgpt2_infer": _distilgpt2,
    "resnet18_infer": _resnet("resnet18", 1),
    "resnet50_infer": _resnet("resnet50", 1),
    "maskrcnn_infer": _mask_rcnn,
    "bert_train": _bert(4, 128),
    "resnet18_train": _resnet("resnet18", 16),
    "resnet50_train": _resnet("resnet50", 8),
}


def mode_of(workload: str) -> str:
    return "train" if workload.endswith("_train") else "eval"
