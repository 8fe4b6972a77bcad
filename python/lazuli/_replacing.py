"""Replaces a file at once: through links, with its mode, and never half written."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

_DESCRIPTORS = "/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor, which is written to and not replaced."""
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or os.path.abspath(path).startswith(_DESCRIPTORS)


def check_writable(path: Path, sources: Iterable[Path] = ()) -> None:
    """Raises if `path` cannot be written, or is one of the `sources` under any name."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if is_stream(path):
        return
    folder = real(path).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"{path}: there is no folder {folder}")
    if real(path).is_symlink():
        raise OSError(f"{path} is a link that leads in a circle")
    if path.exists():
        for source in sources:
            if source.exists() and path.samefile(source):
                raise ValueError(f"writing {path} would replace the source {source}")
        # To root, `access` allows everything.
        if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise PermissionError(f"{path} is read-only")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{path}: the folder {folder} is read-only")


@contextlib.contextmanager
def locked(folder: Path, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Writers to a folder take turns, where its file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, kind)
            # Closing is not enough if another thread has forked.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def drafts_folder(target: Path, name: str) -> Path:
    """Beside `target`, and the same for each write of `name`, so that the next one finds it."""
    key = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return real(target).with_name(f".lazuli-draft-{key}")


def clear_drafts(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def drafting(draft: Path, like: Path) -> Iterator[None]:
    """The block writes `draft`. It gets the mode and owner of `like`, or those of a new file."""
    if draft.parent.is_symlink():
        raise FileExistsError(f"{draft.parent} is in the way")
    draft.parent.mkdir(exist_ok=True)
    draft.unlink(missing_ok=True)
    draft.touch()
    status = (like if like.exists() else draft).stat()
    # Some file systems have no modes, and only root may give a file away.
    with contextlib.suppress(PermissionError):
        draft.chmod(0o600)
    yield
    _flush(draft)
    for owner in (-1, status.st_gid), (status.st_uid, -1):
        with contextlib.suppress(OSError):
            os.chown(draft, *owner)
    with contextlib.suppress(PermissionError):
        draft.chmod(stat.S_IMODE(status.st_mode))


def put_in_place(draft: Path, target: Path) -> None:
    draft.replace(real(target))
    with contextlib.suppress(OSError):  # not every folder can be flushed
        _flush(real(target).parent)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The block writes a draft, which then takes the place of `path`."""
    draft = drafts_folder(path, real(path).name) / "file"
    with locked(real(path).parent):
        try:
            with drafting(draft, like=path):
                yield draft
            put_in_place(draft, path)
        finally:
            clear_drafts(draft.parent)


def write_file(path: Path, content: bytes) -> None:
    check_writable(path)
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(content)
        return
    with replacing(path) as draft:
        draft.write_bytes(content)
