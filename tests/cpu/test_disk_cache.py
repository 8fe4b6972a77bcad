import os
import subprocess
import sys

import pytest
from lazuli import _C
from lazuli._cli.main import main

PROGRAM = """
import lazuli, torch, torch._lazy.metrics as metrics
for rows in 3, 5, 700:
    x = torch.rand(rows, 70)
    torch.testing.assert_close((x.to("lazy").exp().softmax(0) @ x.to("lazy").t()).cpu(),
                               x.exp().softmax(0) @ x.t())
print(metrics.counter_value("KernelCompile") or 0)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZULI_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def kernels_compiled(processes=1):
    command = [sys.executable, "-c", PROGRAM]
    started = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(processes)]
    return max(int(process.communicate()[0]) for process in started)


def test_a_new_process_compiles_only_what_is_missing_or_damaged(folder):
    assert kernels_compiled(processes=2) >= 2
    assert folder.stat().st_mode & 0o077 == 0
    assert kernels_compiled() == 0

    first, second, *_ = folder.glob("llvmcache-*")
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(second.read_bytes().replace(b"ELF", b"ELK"))
    assert kernels_compiled() == 2
    assert kernels_compiled() == 0

    folder.chmod(0o777)
    assert kernels_compiled() >= 2


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file")
    assert kernels_compiled() >= 2


def test_only_our_own_old_files_are_pruned_or_cleared(folder):
    ours = [f"llvmcache-{'a' * 32}", f"llvmcache-{'b' * 32}-x1Y2z3"]
    others = ["Thin-film.csv", "llvmcache-notes", f"llvmcache-{'c' * 40}"]
    folder.mkdir(0o700)
    for name in *ours, *others:
        (folder / name).touch()
        os.utime(folder / name, (1e9, 1e9))
    kernels_compiled()
    assert not any((folder / name).exists() for name in ours)
    main(["cache", "clear"])
    assert sorted(os.listdir(folder)) == sorted(others)


@pytest.mark.parametrize("caches", ["", "relative"])
def test_the_folder_is_never_relative_to_the_working_one(caches, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZULI_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", caches)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert _C.cache_folder() == tmp_path / ".cache" / "lazuli"
    monkeypatch.setenv("HOME", "")
    assert _C.cache_folder() is None or _C.cache_folder().is_absolute()


def test_the_command_shows_and_clears_it(folder, capsys):
    main(["cache"])
    assert capsys.readouterr().out == f"0 kernels, 0.0 MB, in {folder}\n"
    compiled = kernels_compiled()
    (folder / "notes.txt").write_text("mine")
    main(["cache"])
    main(["cache", "clear"])
    shown, removed = capsys.readouterr().out.splitlines()
    assert shown.startswith(f"{compiled} kernels") and removed == f"Removed {shown}"
    assert not list(folder.glob("llvmcache-*")) and (folder / "notes.txt").read_text() == "mine"
