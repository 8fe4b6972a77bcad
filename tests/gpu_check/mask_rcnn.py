"""Holds Mask R-CNN on the lazy device against eager, and times both."""

import copy
import statistics
import time

import lazuli
import torch
from lazuli import _backends
from models.test_mask_rcnn import detect, errors, mask_rcnn

from gpu_check.sizes import pick


def milliseconds(model, image):
    times = []
    for _ in range(3):
        begin = time.perf_counter()
        detect(model, image)
        times.append(time.perf_counter() - begin)
    return 1e3 * statistics.median(times)


@torch.no_grad()
def main():
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    height, width = pick((480, 640), (96, 128))
    model = mask_rcnn(
        min_size=height,
        max_size=width,
        rpn_post_nms_top_n_test=pick(300, 20),
        box_score_thresh=0.0,
        box_detections_per_img=pick(10, 3),
    )
    image, peer = torch.rand(3, height, width), _backends.shared_device_type()
    truth = detect(copy.deepcopy(model).double(), image.double())
    eager = errors(detect(model, image), truth)
    ours, theirs = ((copy.deepcopy(model).to(at), image.to(at)) for at in ("lazy", peer))
    for name, error in errors(detect(*ours), truth).items():
        assert error <= max(1e-4, 10 * eager[name]), name
    times = milliseconds(*ours), milliseconds(*theirs)
    print("Mask R-CNN is right. It takes {:.0f} ms, and {:.0f} ms in eager.".format(*times))
    print(lazuli.report().partition("\n\n")[0])


if __name__ == "__main__":
    main()
