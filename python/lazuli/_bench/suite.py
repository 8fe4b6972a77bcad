"""TorchBench's models at its configurations, with random weights and batches that suit a CPU."""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from .cases import Case
from .models import (
    Builder,
    Transformer,
    classify,
    fit_statistics,
    hugging_face,
    torchvision_classifier,
)
from .workloads import WORKLOADS


class _Detector(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor, target: dict[str, Tensor] | None = None) -> Any:
        return self.model([image], [target]) if target else self.model([image])[0]


def _timm(name: str, batch: int, trains: bool) -> Case:
    import timm

    return classify(timm.create_model(name), batch, trains)


def _text(model_class: str, lengths: tuple[int, int], batch: int = 1, **settings: Any) -> Builder:
    """`lengths` are for evaluation and for training."""

    def build(trains: bool) -> Case:
        model = hugging_face(model_class, **settings)
        ids, labels = torch.randint(4, model.config.vocab_size, (2, batch, lengths[trains]))
        inputs = {"input_ids": ids.clone()}
        if trains or model.config.is_encoder_decoder:
            inputs["labels" if trains else "decoder_input_ids"] = labels.clone()
        return Case(Transformer(model), (), inputs)

    return build


def _whisper(trains: bool) -> Case:
    model = hugging_face("WhisperForAudioClassification")
    labels = {"labels": torch.randint(2, (1,))} if trains else {}
    return Case(Transformer(model), (), {"input_features": torch.randn(1, 80, 3000), **labels})


def _mask_rcnn(trains: bool) -> Case:
    from torchvision.models.detection import MaskRCNN, backbone_utils
    from torchvision.ops import FrozenBatchNorm2d

    # What torchvision builds around pretrained weights.
    backbone = backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=FrozenBatchNorm2d, trainable_layers=3
    )
    model, image = MaskRCNN(backbone, num_classes=91), torch.rand(3, 480, 640)
    fit_statistics(backbone, model.transform([image])[0].tensors)
    if not trains:
        # No untrained score reaches the threshold, which would leave the mask head idle.
        model.roi_heads.box_predictor.cls_score.weight.data *= 4
        return Case(_Detector(model), (image,))
    corners = torch.rand(4, 2) * 200
    target = {
        "boxes": torch.cat([corners, corners + 60 + torch.rand(4, 2) * 200], 1),
        "labels": torch.randint(1, 91, (4,)),
        "masks": torch.randint(2, (4, 480, 640), dtype=torch.uint8),
    }
    return Case(_Detector(model), (image, target))


SUITE: dict[str, Builder] = {
    "hf_Bert": _text("BertForMaskedLM", (512, 512)),
    "hf_DistilBert": _text("DistilBertForMaskedLM", (512, 512)),
    "hf_Albert": _text(
        "AlbertForMaskedLM",
        (512, 512),
        hidden_size=768,
        num_attention_heads=12,
        intermediate_size=3072,
    ),
    "hf_GPT2": _text("GPT2LMHeadModel", (256, 512)),
    "hf_T5": _text("T5ForConditionalGeneration", (512, 1024), decoder_start_token_id=0),
    "hf_Bart": _text(
        "BartForConditionalGeneration",
        (512, 512),
        d_model=768,
        attention_dropout=0.1,
        activation_dropout=0.1,
        encoder_layers=6,
        decoder_layers=6,
        encoder_attention_heads=12,
        decoder_attention_heads=12,
        encoder_ffn_dim=3072,
        decoder_ffn_dim=3072,
    ),
    "hf_Whisper": _whisper,
    "llama": _text(
        "LlamaForCausalLM",
        (32, 32),
        batch=8,
        hidden_size=512,
        intermediate_size=1536,
        num_hidden_layers=8,
        num_attention_heads=8,
    ),
    **{
        name: functools.partial(torchvision_classifier, name, batch)
        for name, batch in {
            "resnet18": 8,
            "resnet50": 4,
            "resnext50_32x4d": 4,
            "vgg16": 2,
            "alexnet": 16,
            "squeezenet1_1": 16,
            "densenet121": 4,
            "mobilenet_v2": 8,
            "mobilenet_v3_large": 8,
            "shufflenet_v2_x1_0": 16,
        }.items()
    },
    "timm_efficientnet": functools.partial(_timm, "efficientnet_b0", 8),
    "timm_vision_transformer": functools.partial(_timm, "vit_small_patch16_224", 4),
    "vision_maskrcnn": _mask_rcnn,
}


def _llama(dtype: torch.dtype, sizes: tuple[int, ...], _trains: bool) -> Case:
    import transformers

    width, inner, layers, heads, shared_heads, vocabulary = sizes
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=shared_heads,
        vocab_size=vocabulary,
        pad_token_id=0,
    )
    prompt = torch.randint(1, vocabulary, (1, 256))
    return Case(transformers.LlamaForCausalLM(config).to(dtype), (prompt,))


#: For the mode `generate`. They have the sizes of SmolLM2-135M and Qwen2.5-0.5B.
GENERATORS: dict[str, Builder] = {
    f"llama_{name}{suffix}": functools.partial(_llama, dtype, sizes)
    for name, sizes in [
        ("135m", (576, 1536, 30, 9, 3, 49152)),
        ("500m", (896, 4864, 24, 14, 2, 151936)),
    ]
    for suffix, dtype in [("", torch.float32), ("_bf16", torch.bfloat16)]
}
BUILT_IN = SUITE | GENERATORS | WORKLOADS
