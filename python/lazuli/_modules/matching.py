"""Gives each input of a module its value, by order and by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils._pytree import tree_flatten_with_path, tree_is_leaf, tree_leaves


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping)


class UnknownInputError(TypeError):
    pass


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """One level of a structure, with the keys, indices or fields."""
    if is_mapping(value):
        yield from value.items()
        return
    for (step,), part in tree_flatten_with_path(value, lambda x: x is not value)[0]:
        yield getattr(step, "idx", getattr(step, "name", step)), part


class Matcher:
    """The name of a nested input is its path, joined by ``_``: ``batch_ids``, ``states_0``."""

    def __init__(self, names: Sequence[str], format: int) -> None:
        self.names = [name or f"arg{number}" for number, name in enumerate(names)]
        self._has_names_from_fx = format == 1
        # A training step of that format only numbered its inputs.
        self._lost_its_names = format == 1 and all(re.fullmatch(r"inputs_\d+", n) for n in names)
        self._values: dict[int, Any] = {}
        # A value that comes by order must not slip past these.
        self._keywords: set[int] = set()

    def _error(self, complaint: str, kind: type[TypeError] = TypeError) -> TypeError:
        return kind(f"the module takes ({', '.join(self.names)}), but {complaint}")

    def _spelled(self, name: str) -> str:
        return re.sub("[^a-zA-Z0-9]", "_", name).lower() if self._has_names_from_fx else name

    def _free(self) -> list[int]:
        return [number for number in range(len(self.names)) if number not in self._values]

    def _give(self, number: int, value: Any) -> None:
        if number in self._values:
            raise self._error(f"got {self.names[number]} twice")
        self._values[number] = value

    def _give_leaf(self, name: str, value: Any) -> None:
        spelled = self._spelled(name)
        numbers = [number for number, known in enumerate(self.names) if known == spelled]
        if not numbers:
            raise self._error(f"got the unknown name {name}", UnknownInputError)
        self._give(next((n for n in numbers if n not in self._values), numbers[0]), value)

    def _give_named(self, name: str, value: Any) -> None:
        if not is_mapping(value) and tree_is_leaf(value):
            return self._give_leaf(name, value)
        before = dict(self._values)
        try:
            for key, part in _parts(value):
                self._give_named(f"{name}_{key}", part)
        except UnknownInputError:
            # A tuple may stand for a named tuple, and the other way round.
            self._values, leaves = before, tree_leaves(value, is_mapping)
            numbers = [
                n for n in self._free() if self.names[n].startswith(self._spelled(f"{name}_"))
            ]
            if len(numbers) != len(leaves) or any(map(is_mapping, leaves)):
                raise
            self._values.update(zip(numbers, leaves, strict=True))

    def _try(self, mapping: Mapping[Any, Any], prefix: str) -> TypeError | None:
        """Takes all of its values, or none and tells why."""
        before = dict(self._values)
        try:
            for key, value in mapping.items():
                self._give_named(f"{prefix}{key}", value)
        except TypeError as error:
            self._values = before
            return error
        return None

    def _give_mapping(self, mapping: Mapping[Any, Any]) -> None:
        """The name of the argument that it stands for is a prefix of the next input's name."""
        name = next((self.names[number] for number in self._free()), "")
        prefixes = [name[: found.end()] for found in re.finditer("_", name)]
        errors = []
        for prefix in *reversed(prefixes), "":
            if not (error := self._try(mapping, prefix)):
                return
            # The best account comes from the prefix under which most keys are known.
            starts = [self._spelled(f"{prefix}{key}") for key in mapping]
            known = sum(any(n.startswith(start) for n in self.names) for start in starts)
            errors.append((known, -len(prefix), error))
        are_distinct = len({self._spelled(str(key)) for key in mapping}) == len(mapping)
        if not self._lost_its_names and (are_distinct or not self._has_names_from_fx):
            raise max(errors, key=lambda entry: entry[:2])[-1]
        # Format 1 lost what would tell these inputs apart, and took them in order.
        self.give_in_order(list(mapping.values()))

    def give_keywords(self, keywords: Mapping[str, Any]) -> None:
        for name, value in keywords.items():
            self._give_named(name, value)
        self._keywords = set(self._values)

    def give_if_known(self, values: Mapping[str, Any]) -> bool:
        """Takes them if all have an input's whole name. Values by order then go to the others."""
        error = self._try(values, "")
        if error and not isinstance(error, UnknownInputError):
            raise error
        return not error

    def give_in_order(self, values: Sequence[Any]) -> None:
        for value in tree_leaves(list(values), is_mapping):
            if is_mapping(value):
                self._give_mapping(value)
            elif numbers := [*self._free(), *self._keywords]:
                self._give(min(numbers), value)
            else:
                raise self._error("got more inputs")

    def values(self) -> list[Any]:
        if missing := [self.names[number] for number in self._free()]:
            raise self._error(f"got no {', '.join(missing)}")
        return [self._values[number] for number in range(len(self.names))]
