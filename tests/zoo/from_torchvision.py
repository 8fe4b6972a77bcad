"""Each of torchvision's architectures. Its other models are these, deeper or wider."""

import torch
from torch import nn
from torchvision import models
from torchvision.models import detection, optical_flow, segmentation, video
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.swin_transformer import PatchMergingV2, SwinTransformerBlockV2
from torchvision.ops import MultiScaleRoIAlign

from zoo.specimen import BATCHES, images, specimen_of, without_repeats

SIDES, CLASSES = (64, 96, 128), 10


def classifier(model, sides=SIDES):
    return specimen_of(without_repeats(model), images(sides))


def named(name, sides=SIDES, **settings):
    return lambda: classifier(models.get_model(name, num_classes=CLASSES, **settings), sides)


def with_small_head(model, features, sides):
    model.classifier = nn.Linear(features, CLASSES)
    return classifier(model, sides)


def inception_v3():
    """With one block of each kind."""
    model = models.Inception3(CLASSES, aux_logits=False, init_weights=False)
    for name in "5d", "6c", "6d", "6e", "7c":
        setattr(model, f"Mixed_{name}", nn.Identity())
    return classifier(model, (91, 107, 123))


def vgg():
    model = models.VGG(models.vgg.make_layers([16, "M", 32, 32, "M"], True), init_weights=False)
    return with_small_head(model, 32 * 49, (32, 48, 64))


def swin(**settings):
    return classifier(models.SwinTransformer([4, 4], 16, [2, 1], [2, 2], [4, 4], **settings))


def segmenter(kind, head):
    return specimen_of(kind(_levels({"4": "out"}), head), images((32, 48, 64)))


def clips(model, sides=(32, 48, 64)):
    calls = [(torch.randn(n, 3, 4, side, side),) for n, side in zip(BATCHES, sides, strict=True)]
    return specimen_of(without_repeats(model), calls)


def video_resnet(convolutions, stem):
    model = video.VideoResNet(video.resnet.BasicBlock, convolutions, [1] * 4, stem)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(128, CLASSES)
    return clips(model, (16, 24, 32))


def s3d():
    model = video.S3D(CLASSES)
    model.features, model.avgpool = model.features[:8], nn.AdaptiveAvgPool3d(1)
    model.classifier = nn.Conv3d(480, CLASSES, 1)
    return clips(model)


def mvit(is_second_version):
    blocks = [
        video.mvit.MSBlockConfig(1, 16, 32, [], [3, 3, 3], [], [1, 2, 2]),
        video.mvit.MSBlockConfig(2, 32, 32, [3, 3, 3], [3, 3, 3], [1, 2, 2], [1, 1, 1]),
    ]
    if is_second_version:
        blocks[0].kernel_q, blocks[0].stride_q = [3, 3, 3], [1, 1, 1]
    flags = is_second_version, False, is_second_version, is_second_version
    return clips(video.MViT((32, 32), 4, blocks, *flags, num_classes=CLASSES), (32, 32, 32))


def raft():
    calls = [(x, x.roll(2, -1)) for (x,) in images((128, 136, 160))]
    model = without_repeats(optical_flow.raft_small())
    return specimen_of(model, calls, lambda model, *frames: model(*frames, num_flow_updates=2))


def _body():
    return nn.Sequential(
        nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()
    )


def _levels(names):
    return IntermediateLayerGetter(_body(), names)


def _pyramid():
    """Of three levels."""
    return BackboneWithFPN(_body(), {"1": "0", "4": "1"}, [8, 16], 32)


def _anchors(ratios=(0.5, 1.0)):
    return AnchorGenerator(((8,), (16,), (32,)), (ratios,) * 3)


def _detect(model, image):
    boxes = image.new_tensor([[3.0, 5, 30, 28], [11, 9, 37, 39]])
    target = {
        "boxes": boxes,
        "labels": boxes.new_tensor([1, 2], dtype=torch.int64),
        "masks": (image[:2] > 0.5).to(torch.uint8),
        "keypoints": torch.cat([boxes.view(2, 2, 2) * 0.9 + 2, boxes.new_ones(2, 2, 1)], 2),
    }
    return model([image], [target]) if model.training else model([image])


def detector(model):
    return specimen_of(model, [(torch.rand(3, 40 + n, 48 + 2 * n),) for n in BATCHES], _detect)


def region_detector(kind, heads=(), **settings):
    """It samples every anchor and every proposal, so that training leaves nothing to chance."""
    pools = {f"{head}_roi_pool": MultiScaleRoIAlign(["0", "1"], 4, 2) for head in ("box", *heads)}
    limits = {
        f"rpn_{step}_nms_top_n_{mode}": 8 for step in ("pre", "post") for mode in ("train", "test")
    }
    model = kind(
        _pyramid(),
        3,
        min_size=48,
        rpn_anchor_generator=_anchors(),
        rpn_batch_size_per_image=10**5,
        box_detections_per_img=4,
        **pools | limits | settings,
    )
    return detector(model)


def dense_detector(kind, anchors):
    settings = {"min_size": 48, "score_thresh": 0.0, "detections_per_img": 4, "topk_candidates": 8}
    return detector(kind(_pyramid(), 3, anchor_generator=anchors, **settings))


def ssd():
    boxes, body = DefaultBoxGenerator([[2]]), _body()
    return detector(detection.ssd.SSD(body, boxes, (48, 48), 3, detections_per_img=4))


BASIC_3D, FACTORED, FLAT = (
    video.resnet.Conv3DSimple,
    video.resnet.Conv2Plus1D,
    video.resnet.Conv3DNoTemporal,
)
MAKERS = {
    "alexnet": lambda: with_small_head(models.AlexNet(), 256 * 36, (96, 128, 160)),
    "convnext": named("convnext_tiny"),
    "densenet": lambda: specimen_of(models.DenseNet(8, (2, 2, 2), 16), images(SIDES)),
    "efficientnet": named("efficientnet_b0"),
    "efficientnet_v2": named("efficientnet_v2_s"),
    "googlenet": named("googlenet", aux_logits=False, init_weights=False),
    "inception_v3": inception_v3,
    "maxvit": lambda: classifier(models.MaxVit((64, 64), 16, 4, [16, 32], [1, 1], 8, 0), (64,) * 3),
    "mnasnet": named("mnasnet0_5"),
    "mobilenet_v2": named("mobilenet_v2", width_mult=0.25),
    "mobilenet_v3": named("mobilenet_v3_small"),
    "regnet": named("regnet_y_400mf"),
    "resnet": lambda: classifier(models.ResNet(models.resnet.BasicBlock, [1] * 4, CLASSES)),
    "resnext": lambda: classifier(
        models.ResNet(models.resnet.Bottleneck, [1] * 4, CLASSES, groups=4, width_per_group=4)
    ),
    "shufflenet_v2": named("shufflenet_v2_x0_5"),
    "squeezenet": named("squeezenet1_1"),
    "swin": swin,
    "swin_v2": lambda: swin(block=SwinTransformerBlockV2, downsample_layer=PatchMergingV2),
    "vgg": vgg,
    "vit": lambda: classifier(models.VisionTransformer(32, 8, 2, 2, 32, 48), (32,) * 3),
    "deeplabv3": lambda: segmenter(
        segmentation.DeepLabV3, segmentation.deeplabv3.DeepLabHead(16, 3, (2, 4))
    ),
    "fcn": lambda: segmenter(segmentation.FCN, segmentation.fcn.FCNHead(16, 3)),
    "lraspp": lambda: specimen_of(
        segmentation.LRASPP(_levels({"1": "low", "4": "high"}), 8, 16, 3), images(SIDES)
    ),
    "mc3": lambda: video_resnet([BASIC_3D, *[FLAT] * 3], video.resnet.BasicStem),
    "mvit": lambda: mvit(False),
    "mvit_v2": lambda: mvit(True),
    "r2plus1d": lambda: video_resnet([FACTORED] * 4, video.resnet.R2Plus1dStem),
    "r3d": lambda: video_resnet([BASIC_3D] * 4, video.resnet.BasicStem),
    "s3d": s3d,
    "swin3d": lambda: clips(video.SwinTransformer3d([2, 4, 4], 16, [2, 1], [2, 2], [2, 4, 4])),
    "raft": raft,
    "faster_rcnn": lambda: region_detector(detection.FasterRCNN),
    "mask_rcnn": lambda: region_detector(detection.MaskRCNN, ["mask"]),
    "keypoint_rcnn": lambda: region_detector(detection.KeypointRCNN, ["keypoint"], num_keypoints=2),
    "fcos": lambda: dense_detector(detection.FCOS, _anchors((1.0,))),
    "retinanet": lambda: dense_detector(detection.RetinaNet, _anchors()),
    "ssd": ssd,
}
