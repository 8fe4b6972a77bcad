"""Draws Mask R-CNN's masks on a picture."""

import argparse

import lazuli  # noqa: F401
import torch
import torchvision
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture")
parser.add_argument("output")
parser.add_argument("--weights", help="a state dictionary; by default torchvision's, for COCO")
parser.add_argument("--threshold", type=float, default=0.7, help="the least score to draw")
options = parser.parse_args()

model = torchvision.models.detection.maskrcnn_resnet50_fpn(
    weights=None if options.weights else "DEFAULT",
    weights_backbone=None,
    box_score_thresh=options.threshold,
)
if options.weights:
    model.load_state_dict(torch.load(options.weights))

picture = pil_to_tensor(Image.open(options.picture).convert("RGB"))
with torch.no_grad():
    (found,) = model.eval().to("lazy")([picture.to("lazy") / 255])
    masks = (found["masks"][:, 0] > 0.5).cpu()
to_pil_image(torchvision.utils.draw_segmentation_masks(picture, masks, 0.6)).save(options.output)
print(f"drew {len(masks)} masks in {options.output}")
