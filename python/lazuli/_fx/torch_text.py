"""The syntax of the torch dialect."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

INT, BOOL = "!torch.int", "!torch.bool"


class Value(NamedTuple):
    name: str
    type: str


def quoted(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    encoded = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:02X}" for b in encoded)
        + '"'
    )


def names_of(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def types_of(values: Iterable[Value]) -> str:
    return ", ".join(value.type for value in values)


class Body:
    """The lines of a function, op by op."""

    def __init__(self) -> None:
        self._constants: dict[str, Value] = {}
        self._lines: list[str] = []
        self._count = 0
        self._location = "unknown"

    def _fresh(self, types: Iterable[str]) -> list[Value]:
        values = [Value(f"%{self._count + i}", kind) for i, kind in enumerate(types)]
        self._count += len(values)
        return values

    def _emit(self, text: str, types: Sequence[str]) -> list[Value]:
        results = self._fresh(types)
        self._lines.append(
            f"{names_of(results)}{' = ' if results else ''}{text} loc({self._location})"
        )
        return results

    def _call(self, name: str, operands: Sequence[Value], types: Sequence[str]) -> list[Value]:
        spelling, results = "torch." + name.replace("::", "."), ", ".join(types)
        if not name.startswith(("aten::", "prim::")):
            signature = f"({types_of(operands)}) -> ({results})"
            return self._emit(
                f"torch.operator {quoted(spelling)}({names_of(operands)}) : {signature}", types
            )
        signature = types_of(operands) + f" -> {results}" * bool(types)
        return self._emit(f"{spelling} {names_of(operands)} : {signature}", types)

    def _constant(self, kind: str, text: str = "") -> Value:
        if (spelling := f"{kind} {text}") not in self._constants:
            (self._constants[spelling],) = self._fresh(
                [f"!torch.{kind.replace('device', 'Device')}"]
            )
        return self._constants[spelling]

    def _list(self, elements: Sequence[Value]) -> Value:
        kinds = {element.type.removeprefix("!torch.").partition("<")[0] for element in elements}
        kind = "optional<vtensor>" if "none" in kinds else min(kinds, default="int")
        whole = f"!torch.list<{kind}>"
        text = f"torch.prim.ListConstruct {names_of(elements)} : ({types_of(elements)}) -> {whole}"
        return self._emit(text, [whole])[0]

    def _if(
        self, flag: Value, types: Iterable[str], branches: Sequence[Callable[[], list[Value]]]
    ) -> list[Value]:
        results, location = self._fresh(types), self._location
        self._lines.append(
            f"{names_of(results)} = torch.prim.If {flag.name} -> ({types_of(results)})"
        )
        for branch, end in zip(branches, ("} else", f"}} loc({location})"), strict=True):
            self._lines.append("{")
            self._call("prim::If.yield", branch(), [])
            self._lines.append(end)
        return results

    def _loop(
        self,
        most_turns: Value,
        flag: Value,
        state: Sequence[Value],
        turn: Callable[[Value, list[Value]], tuple[Value, list[Value]]],
    ) -> list[Value]:
        """`turn` gets the counter and the state. It gives whether to go on, and the next state."""
        types, location = [value.type for value in state], self._location
        results = self._fresh(types)
        start = f"{most_turns.name}, {flag.name}, init({names_of(state)})"
        self._lines.append(f"{names_of(results)} = torch.prim.Loop {start}")
        counter, *now = self._open_region([INT, *types])
        goes_on, after = turn(counter, now)
        carried = f"iter({names_of(after)} : {types_of(after)})"
        self._emit(f"torch.prim.Loop.condition {goes_on.name}, {carried}", [])
        signature = f"({types_of([most_turns, flag, *state])}) -> ({types_of(results)})"
        self._lines.append(f"}} : {signature} loc({location})")
        return results

    def _defined_call(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[str],
        tensor_types: Sequence[str],
        define: Callable[[list[Value]], list[Value]],
    ) -> list[Value]:
        """An op that carries its definition, which gets the tensors among its arguments."""
        results, location = self._fresh(types), self._location
        self._lines.append(f'{names_of(results)} = "torch.operator"({names_of(operands)}) (')
        returned = define(self._open_region(tensor_types))
        self._emit(f"torch.operator_terminator {names_of(returned)} : {types_of(returned)}", [])
        spelling = quoted("torch." + name.replace("::", "."))
        signature = f"({types_of(operands)}) -> ({types_of(results)})"
        self._lines.append(f"}}) {{name = {spelling}}} : {signature} loc({location})")
        return results

    def _open_region(self, types: Iterable[str]) -> list[Value]:
        arguments = self._fresh(types)
        self._lines.append(f"{{ ^bb0({', '.join(': '.join(value) for value in arguments)}):")
        return arguments
