"""Checks the program of a .pt2 file before PyTorch builds it.

PyTorch evaluates its sizes, looks up its operators among all of its own attributes, pastes its
names into Python source and imports the modules that its structures name. So every string must be
of a form that is known to be data, and one that has no rule here must be an identifier.
"""

import ast
import dataclasses
import functools
import json
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch._export.serde.union import _Union
from torch.utils._sympy import functions

_NAMESPACES = "aten", "prims", "profiler", "quantized_decomposed", "torchvision"
_TOUCH_FILES = "from_file", "save"
_HIGHER_ORDER = """associative_scan auto_functionalized auto_functionalized_v2 cond flex_attention
hints_wrapper invoke_subgraph map_impl scan while_loop with_effects wrap_with_autocast
wrap_with_set_grad_enabled"""
_VMAP = """_add_batch_dim _remove_batch_dim _vmap_decrement_nesting _vmap_increment_nesting
lazy_load_decompositions"""
_FUNCTIONS = {
    *(f"{function.__module__}.{function.__name__}" for function in serialize._SYM_OPS),
    *("_operator.abs", "_operator.getitem", "_operator.xor", "math.ceil", "math.floor"),
    *(f"torch.ops.higher_order.{name}" for name in _HIGHER_ORDER.split()),
    *(f"torch._functorch.predispatch.{name}" for name in _VMAP.split()),
}

_SYMPY = """Abs Add And Eq Equality ExprCondPair Ge GreaterThan Gt Integer Le LessThan Lt Max Min
Mul Ne Not Or Piecewise Pow Rational StrictGreaterThan StrictLessThan Unequality ceiling floor"""
_SIZE_FUNCTIONS = {*_SYMPY.split(), *functions.__all__, "Where", "Identity"}
_OF_SIZES = r"OpaqueUnaryFn_\w+|BitwiseFn_\w+"
_SYMBOL = r"[a-z]{1,3}\d+"
# Any other function would evaluate a string that it is given.
_TAKE_A_STRING = {"Symbol": _SYMBOL, "Float": r"[-+]?[\d.]+(e[-+]?\d+)?"}

_KEPT_METADATA = "stack_trace", "nn_module_stack", "torch_fn"


def _is_operator(target: str) -> bool:
    match target.split("."):
        case ["torch", "ops", space, op, _] if space in _NAMESPACES and op not in _TOUCH_FILES:
            found: Any = torch.ops
            for name in target.split(".")[2:]:
                found = getattr(found, name, None)
            return isinstance(found, torch._ops.OpOverload)
    return target in _FUNCTIONS


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.Name(name):
            return bool(re.fullmatch(f"{_SYMBOL}|true|false|oo|int_oo", name))
        case ast.UnaryOp(_, operand):
            return _is_arithmetic(operand)
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return _is_arithmetic(left) and _is_arithmetic(right)
        case ast.Call(ast.Name(name), [ast.Constant(str(text))], options):
            return (
                name in _TAKE_A_STRING
                and bool(re.fullmatch(_TAKE_A_STRING[name], text))
                and all(_is_arithmetic(option.value) for option in options)
            )
        case ast.Call(ast.Name(name), operands, []):
            is_known = name in _SIZE_FUNCTIONS or bool(re.fullmatch(_OF_SIZES, name))
            return is_known and all(map(_is_arithmetic, operands))
    return False


@functools.lru_cache
def _is_size(text: str) -> bool:
    try:
        is_one_line = bool(re.fullmatch(r"[\w ()'=,.+*/%<>!&|~-]+", text, re.ASCII))
        return is_one_line and _is_arithmetic(ast.parse(text, mode="eval").body)
    except SyntaxError:
        return False


def _is_attribute_path(text: str) -> bool:
    return text.isprintable() and not set(text) & set("\"'\\")


def _is_name(text: str) -> bool:
    return not text or text.isidentifier()


_RULES: dict[str, Callable[[str], bool]] = {
    "expr_str": _is_size,
    **dict.fromkeys(["target", "as_operator"], _is_operator),
    **dict.fromkeys(
        ["parameter_name", "buffer_name", "tensor_constant_name", "fqn"], _is_attribute_path
    ),
}
# These stay text, or `make_harmless` rewrites them.
_NEVER_EVALUATED = (
    *("as_string", "as_strings", "guards_code", "torch_version", "field_names"),
    *("metadata", "in_spec", "out_spec"),
)


def _check(value: Any, field: str = "") -> None:
    if field in _NEVER_EVALUATED:
        return
    if isinstance(value, schema.Node):
        value.metadata = {
            key: text for key, text in value.metadata.items() if key in _KEPT_METADATA
        }
    if isinstance(value, str) and not _RULES.get(field, _is_name)(value):
        if _RULES.get(field) is _is_operator:
            raise ValueError(f"{value} is not an operator that Lazuli takes from a file")
        raise ValueError(f"its {field} {value!r} could run as code")
    if isinstance(value, _Union):
        _check(value.value, str(value.type))
    elif dataclasses.is_dataclass(value):
        for member in dataclasses.fields(value):
            _check(getattr(value, member.name), member.name)
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _check(part, field)


def _keys(spec: dict[str, Any], fields: dict[str, schema.NamedTupleDef]) -> list[Any] | None:
    """The names of a structure's parts, if it has them."""
    keys = spec["context"]
    if isinstance(keys, dict):
        keys = keys.get("dict_context")
    elif keys in fields:
        keys = fields[keys].field_names
    elif isinstance(keys, str) and keys.startswith("["):
        keys = json.loads(keys)
    if isinstance(keys, list) and len(keys) == 2 and isinstance(keys[0], list):
        keys = keys[0]  # a dataclass also lists its fields that are None
    is_usable = isinstance(keys, list) and len(keys) == len(spec["children_spec"])
    return keys if is_usable and all(isinstance(key, str | int | float) for key in keys) else None


def _plain(spec: dict[str, Any], fields: dict[str, schema.NamedTupleDef]) -> dict[str, Any]:
    """The same structure in dictionaries and tuples, which need no class from the file."""
    if spec["type"] is None:
        return {"type": None, "context": None, "children_spec": []}
    keys, parts = _keys(spec, fields), [_plain(part, fields) for part in spec["children_spec"]]
    sequence = "builtins.list" if spec["type"] == "builtins.list" else "builtins.tuple"
    kind = sequence if keys is None else "builtins.dict"
    return {"type": kind, "context": json.dumps(keys), "children_spec": parts}


def make_harmless(program: schema.ExportedProgram) -> None:
    """Drops what an export does not need, and raises `ValueError` if the rest could run."""
    module = program.graph_module
    module.metadata = {}
    _check(program)
    for entry in module.module_call_graph:
        if signature := entry.signature:
            inputs, outputs = (
                _plain(json.loads(text)[1], module.treespec_namedtuple_fields)
                for text in (signature.in_spec, signature.out_spec)
            )
            # The keys of the keyword arguments become names of parameters.
            for part in inputs["children_spec"]:
                _check(json.loads(part["context"] or "null"), "keyword")
            signature.in_spec, signature.out_spec = (
                json.dumps([1, inputs]),
                json.dumps([1, outputs]),
            )
