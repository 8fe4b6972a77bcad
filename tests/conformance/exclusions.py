"""Why an entry outside the families that may fall back does not compile."""

import re

REASONS = {
    r"linalg\.(norm.*|matrix_norm)|norm\.nuc": "Some norms need singular values.",
    r"linalg\.matrix_power": "A negative power needs the inverse.",
    r"matrix_exp": "PyTorch reads the norm on the host to choose its approximation.",
    r"gather": "One sample has indices of uint8, and none of them.",
    r"chalf": "Its result is complex32.",
    r"hash_tensor": "Its result is uint64.",
    r"histogramdd": "It gives a list of tensors, which the lazy device does not record.",
    r"_segment_reduce\..*": "It has no definition.",
}


def reason_for(name):
    return next((reason for names, reason in REASONS.items() if re.fullmatch(names, name)), None)
