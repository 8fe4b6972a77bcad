"""Batches that fill a GPU, or small ones for a rehearsal on the CPU's plug-in."""

import os

REHEARSAL = "GPU_CHECK_IS_REHEARSAL"


def pick(on_gpu, in_rehearsal):
    return in_rehearsal if os.environ.get(REHEARSAL) else on_gpu
