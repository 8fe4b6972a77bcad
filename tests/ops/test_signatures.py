import pytest
import torch
import torch._inductor.inductor_prims
import torchvision  # noqa: F401 (has schemas)
from lazuli import _C
from lazuli._dynamo import attention  # noqa: F401 (has schemas)

# The kinds of parameter that can receive each type in a schema.
KINDS = {
    "Tensor": {"Tensor", "Key"},
    "number": {"Scalar", "Tensor", "Number", "Float"},
    "float": {"Scalar", "Float", "Tensor"},
    "int": {"Size", "Int", "DType", "Key", "Scalar", "Tensor"},
    "bool": {"Bool", "Scalar", "Tensor"},
    "str": {"String"},
}


def accepts(parameter, kind):
    if isinstance(kind, torch.OptionalType):
        if str(kind.getElementType()) == "Generator":
            return parameter == "Key"
        return parameter.endswith("?") and accepts(parameter[:-1], kind.getElementType())
    if isinstance(kind, torch.ListType):
        element = kind.getElementType()
        element = element.getElementType() if isinstance(element, torch.OptionalType) else element
        return parameter.endswith("[]") and accepts(parameter[:-2], element)
    return parameter in KINDS[str(kind)]


@pytest.mark.parametrize(("name", "parameters"), _C.signatures().items())
def test_signature_matches_the_schema(name, parameters):
    base, _, overload = name.partition(".")
    arguments = torch._C._get_schema(base, overload).arguments
    assert parameters[len(arguments) :] in ([], ["Key"])
    for parameter, argument in zip(parameters[: len(arguments)], arguments, strict=True):
        assert parameter == "Ignored" or accepts(parameter, argument.type), argument.name
