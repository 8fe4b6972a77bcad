"""PyTorch's OpInfo entries, and what is special about some of them."""

import re

import torch
from lazuli._fx.nodes import DTYPES
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride

# The judge seeds the generator itself, and must see whether an op draws from it.
database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)

ENTRIES = {op.full_name: op for op in database.op_db}
DTYPE_NAMED = {str(dtype).removeprefix("torch."): dtype for dtype in DTYPES}

FAMILIES_THAT_MAY_FALL_BACK = {
    "matrix factorisations": r"(linalg\.)?(cholesky.*|cond|det|eig.*|geqrf|householder_product"
    r"|inv.*|ldl_.*|logdet|lstsq.*|lu.*|matrix_rank.*|ormqr|pca_lowrank|pinv.*|qr|slogdet"
    r"|solve.*|svd.*|tensorinv|tensorsolve|triangular_solve)",
    "sparse tensors": r"sparse\..*|to_sparse",
}

# Which of several equal elements these name is up to the algorithm. With the place of `dim`.
UNSPECIFIED_TIES = {"argsort": 0, "kthvalue": 1, "mode": 0, "sort": 0, "topk": 1}
# This one shows its choice in the gradient alone, so it is held against a stable sort.
REFERENCES = {
    "msort": lambda x, **out: torch.msort(x, **out) if out else x.sort(dim=0, stable=True).values
}


def family_of(name):
    families = FAMILIES_THAT_MAY_FALL_BACK.items()
    return next((family for family, names in families if re.fullmatch(names, name)), None)


def dtypes_of(op):
    return [name for name, dtype in DTYPE_NAMED.items() if dtype in op.supported_dtypes("cpu")]


def tolerance_of(op, dtype):
    """The default of `assert_close`, or the widest that the entry has for a CPU."""
    rtol, atol = torch.testing._comparison.default_tolerances(dtype)
    for info in op.decorators:
        if getattr(info, "device_type", None) not in (None, "cpu"):
            continue
        for given in getattr(info, "decorators", [info]):
            if isinstance(given, toleranceOverride) and dtype in given.d:
                rtol, atol = max(rtol, given.d[dtype].rtol), max(atol, given.d[dtype].atol)
            if isinstance(given, precisionOverride) and dtype in given.d:
                atol = max(atol, given.d[dtype])
    return {"rtol": rtol, "atol": atol}
