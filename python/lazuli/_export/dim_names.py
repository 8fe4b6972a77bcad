"""The user's names for dynamic sizes."""

from collections.abc import Mapping
from typing import Any

import sympy
from torch.fx import Node
from torch.utils._sympy.printers import PythonPrinter

from lazuli._fx.nodes import is_dynamic, value_of
from lazuli._fx.torch_text import quoted


class DimNames:
    """A size that no `Dim` names is called by its first place, as in ``x.shape[0]``."""

    def __init__(self, declared: Mapping[Any, str], inputs: Mapping[str, Node]) -> None:
        self._names: dict[Any, Any] = {}
        for name, node in inputs.items():
            for dim, size in enumerate(getattr(value_of(node), "shape", ())):
                if is_dynamic(size):
                    label = declared.get(size.node.expr) or f"{name}.shape[{dim}]"
                    self._names.setdefault(size.node.expr, sympy.Symbol(label, integer=True))

    def _formula(self, size: Any) -> str:
        formula = size.node.expr.xreplace(self._names) if is_dynamic(size) else None
        is_known = formula is not None and formula.free_symbols <= set(self._names.values())
        return str(PythonPrinter().doprint(formula)) if is_known else ""

    def attributes(self, value: Any) -> list[str]:
        """For an argument or a result."""
        formulas = list(map(self._formula, getattr(value, "shape", ())))
        return [f"lazuli.dim_names = [{', '.join(map(quoted, formulas))}]"] * any(formulas)
