"""Whatever `lazuli.load` and `lazuli-opt` are given, they end in a result or in a message."""

import os
import signal
import threading

import lazuli
import pytest
import torch
from tosa_checks import run_tool

NEGATE = """// é
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.negf %x : tensor<2xf32>
  return %y : tensor<2xf32>
}"""
MAP = """func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {
  %y = linalg.map ins(%x : tensor<2xi64>) outs(%x : tensor<2xi64>) (%e: i64) {
    BODY
    linalg.yield %r : i64
  }
  return %y : tensor<2xi64>
}"""


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "m.mlir").write_text(text, encoding)
        return tmp_path / "m.mlir"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark(encoding, written):
    path = written("\ufeff" + str(lazuli.export(torch.neg, (torch.ones(2),))) + "// é", encoding)
    assert lazuli.load(path)(torch.ones(2)).tolist() == [-1, -1]
    assert "torch.aten.neg" in run_tool("lazuli-opt", path).stdout


def test_a_large_splat_is_a_fill(written):
    module = lazuli.load(
        written("""func.func @main(%x: tensor<i64>) -> tensor<2xf32> {
          %a = arith.constant dense<1.5> : tensor<20000000xf32>
          %b = tensor.extract_slice %a[7][2][1] : tensor<20000000xf32> to tensor<2xf32>
          return %b : tensor<2xf32>
        }""")
    )
    assert module(torch.tensor(0)).tolist() == [1.5, 1.5]


def test_code_that_reads_out_of_bounds(written):
    body = "%i = arith.index_cast %e : i64 to index\n%r = tensor.extract %x[%i] : tensor<2xi64>"
    module = lazuli.load(written(MAP.replace("BODY", body)))
    with pytest.raises(RuntimeError, match="calling the module failed"):
        module(torch.tensor([1 << 58, 0]))
    assert module(torch.tensor([1, 0])).tolist() == [0, 1]


def test_ctrl_c_ends_a_call_that_never_would(written):
    text = """func.func @main(%x: tensor<i64>) -> tensor<i64> {
      %first = tensor.extract %x[] : tensor<i64>
      %last = scf.while (%a = %first) : (i64) -> i64 {
        %one = arith.constant 1 : i64
        %again = arith.cmpi eq, %a, %one : i64
        scf.condition(%again) %a : i64
      } do {
      ^bb0(%b: i64):
        %square = arith.muli %b, %b : i64
        scf.yield %square : i64
      }
      %y = tensor.from_elements %last : tensor<i64>
      return %y : tensor<i64>
    }"""
    module = lazuli.load(written(text))
    assert module(torch.tensor(2)).item() == 2
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            module(torch.tensor(1))
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_program_that_ignores_its_children(written):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        module = lazuli.load(written(MAP.replace("BODY", "%r = arith.addi %e, %e : i64")))
        assert module(torch.tensor([1, 2])).tolist() == [2, 4]
    finally:
        signal.signal(signal.SIGCHLD, before)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("func.func @f(", "error: expected"),
        (f"module attributes {{a.b = {'[' * 9999}{']' * 9999}}} {{}}", "more than 200 deep"),
        (f"func.func private @f(tensor<{'1x' * 65}f32>)", "more than 64 dimensions"),
    ],
    ids=["syntax", "nesting", "rank"],
)
def test_lazuli_opt_keeps_the_output_when_it_fails(text, reason, written, tmp_path):
    (output := tmp_path / "out.mlir").write_text("precious")
    done = run_tool("lazuli-opt", written(text), "-o", output)
    assert done.returncode == 1 and reason in done.stderr
    assert output.read_text() == "precious"


def test_lazuli_opt_keeps_its_input_and_links_and_modes(written, tmp_path):
    path, link, output = written(NEGATE), tmp_path / "link", tmp_path / "out.mlir"
    link.symlink_to(path)
    done = run_tool("lazuli-opt", path, "-o", link)
    assert done.returncode == 1 and "is the input" in done.stderr and path.read_text() == NEGATE
    output.touch(0o600)
    link.unlink()
    link.symlink_to(output)
    assert run_tool("lazuli-opt", path, "-o", link).returncode == 0
    assert link.is_symlink() and "negf" in output.read_text()
    assert output.stat().st_mode & 0o777 == 0o600
