"""A loaded file."""

import os

from lazuli_runtime import _library
from lazuli_runtime._session import Session


class Model(Session):
    """A file's weights and code, with a first session."""

    def __init__(self, path: str | os.PathLike[str], threads: int | None = None) -> None:
        if b"\0" in (name := os.fsencode(path)):
            raise ValueError("a path cannot hold a null character")
        self._model = _library.Handle(_library.model_load, _library.model_free, name)
        super().__init__(self._model, threads)

    def session(self, threads: int | None = None) -> Session:
        """Another, with the file's own state. Sessions share the weights, and can run at once."""
        return Session(self._model, threads)

    def verify(self) -> None:
        """Raises `ValueError` if the weights are damaged. Loading has checked all else."""
        _library.model_verify(self._model)


def load(path: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Maps a file from ``lazuli.build``. It holds native code, so trust it as a program."""
    return Model(path, threads)
