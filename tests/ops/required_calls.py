"""Arguments for the ops of required-ops.txt, by the names that PyTorch's schemas give them."""

import torch
from samples import sample


def of(*shape):
    """A tensor in the dtype under test."""
    return lambda dtype: sample(*shape, dtype=dtype)


def positive(*shape):
    return lambda dtype: (torch.rand(shape) * 3 + 1).to(dtype)


def longs(*values):
    return lambda _: torch.tensor(values)


def two(dtype):
    return [sample(3, 4, dtype=dtype), sample(3, 4, dtype=dtype)]


# For an argument that has no entry of its own and no default.
BY_TYPE = {
    "Tensor": positive(3, 4),
    "number": 2,
    "int": 1,
    "List[int]": [1],
    "float": 0.25,
    "bool": False,
    "List[bool]": [True] * 3,
}
BY_NAME = {
    "size": [4, 3],
    "rounding_mode": "floor",
    "tensors": two,
    "input_dtype": lambda dtype: dtype,
}

CONVOLUTION = {
    "input": of(2, 4, 5, 6),
    "weight": of(3, 4, 2, 3),
    "bias": of(3),
    "bias_sizes": [3],
    "grad_output": of(2, 3, 6, 6),
    "stride": [1, 1],
    "padding": [1, 1],
    "dilation": [1, 1],
    "output_padding": [0, 0],
}
POOL = {
    "self": of(2, 5, 6),
    "kernel_size": [2, 2],
    "stride": [2, 2],
    "padding": [0, 0],
    "dilation": [1, 1],
    "grad_output": of(2, 2, 3),
    "indices": lambda _: torch.tensor([[0, 3, 10], [13, 20, 23]]).repeat(2, 1, 1),
}
BATCH_NORM = dict.fromkeys(
    ["weight", "bias", "running_mean", "running_var", "save_mean", "save_invstd"], positive(4)
) | {"training": True, "train": True}
LAYER_NORM = {
    "normalized_shape": [4],
    "weight": of(4),
    "bias": of(4),
    "mean": of(3, 1),
    "rstd": positive(3, 1),
}
NLL = {
    "target": longs(3, 0, 1),
    "weight": positive(4),
    "grad_output": of(),
    "total_weight": positive(),
}
ROIS = [[0, 1, 1, 5, 4], [0, 2, 1, 5, 5], [1, 0, 4, 2, 5]]

ARGUMENTS = {
    "clamp": {"min": {"Tensor": of(4), "number": 2}},
    "topk": {"k": 2, "self": lambda dtype: torch.randperm(12).view(3, 4).to(dtype)},
    "sort": {"stable": True, "self": lambda dtype: torch.randperm(12).view(3, 4).to(dtype)},
    "as_strided": {"size": [2, 2], "stride": [1, 3]},
    "contiguous": {"self": lambda dtype: sample(3, 4, dtype=dtype).t()},
    "expand": {"size": [2, 3, 4]},
    "permute": {"dims": [1, 0]},
    "select_scatter": {"src": of(3)},
    "slice": {"start": 1},
    "slice_scatter": {"start": 1, "src": of(2, 4)},
    "squeeze": {"self": of(3, 1)},
    "transpose": {"dim0": 0},
    "to": {"dtype": torch.float64},
    "view": {"dtype": torch.uint8},
    "arange": {"end": 7, "step": 2},
    "empty_strided": {"stride": [1, 4]},
    "bernoulli_": {"p": {"Tensor": lambda _: torch.rand(4), "float": 0.5}},
    "dropout": {"train": True},
    "fill_": {"value": {"Tensor": of(), "number": 1}},
    "random_": {"from": 0, "to": 2},
    "_index_put_impl_": {"indices": lambda _: [None, torch.tensor([3, 0])], "values": of(2)},
    "embedding": {"indices": longs(2, 0, 2)},
    "index": {"indices": lambda _: [torch.tensor([2, -3])]},
    "index_select": {"index": longs(3, 0)},
    "masked_select": {"mask": lambda _: sample(4, dtype=torch.bool)},
    "nonzero": {"self": lambda dtype: sample(3, 4).round().abs().to(dtype)},
    "addmm": {"self": of(3, 5), "mat2": of(4, 5)},
    "mm": {"mat2": of(4, 5)},
    "bmm": {"self": of(2, 3, 4), "mat2": of(2, 4, 5)},
    "matmul": {"other": of(2, 4, 5)},
    "upsample_nearest2d": {
        "self": positive(1, 2, 3, 4),
        "input": positive(1, 2, 3, 4),
        "output_size": [5, 7],
    },
    "diagonal_backward": {"grad_output": of(3), "input_sizes": [3, 4], "dim1": 0},
    "embedding_dense_backward": {"indices": longs(2, 1, 2), "num_weights": 5},
    "slice_backward": {"input_sizes": [3, 7], "end": 5},
    "_local_scalar_dense": {"self": of(1)},
    "torchvision::nms": {
        "dets": lambda dtype: torch.tensor(ROIS)[:, 1:].to(dtype),
        "scores": of(3),
    },
    "torchvision::roi_align": {
        "input": of(2, 3, 4, 4),
        "rois": lambda dtype: torch.tensor(ROIS).to(dtype),
        "pooled_width": 2,
    },
}
for names, arguments in [
    ("_convolution convolution convolution_backward", CONVOLUTION),
    ("convolution_overrideable convolution_backward_overrideable", CONVOLUTION),
    ("max_pool2d_with_indices max_pool2d_with_indices_backward", POOL),
    ("native_batch_norm native_batch_norm_backward", BATCH_NORM),
    ("layer_norm native_layer_norm native_layer_norm_backward", LAYER_NORM),
    ("nll_loss_forward nll_loss_backward", NLL),
]:
    ARGUMENTS |= dict.fromkeys(names.split(), arguments)


def value_for(name, argument, dtype):
    kind = argument.type
    is_optional = isinstance(kind, torch.OptionalType)
    kind = str(kind.getElementType() if is_optional else kind)
    value = (BY_NAME | ARGUMENTS.get(name, {})).get(argument.name)
    if isinstance(value, dict):
        value = value[kind]
    if value is None and argument.has_default_value():
        return argument.default_value
    if value is None and not is_optional:
        value = BY_TYPE.get(kind)
    return value(dtype) if callable(value) else value
