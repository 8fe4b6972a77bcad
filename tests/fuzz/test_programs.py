import pytest

from fuzz.generator import Program
from fuzz.programs import failures, shrink


@pytest.mark.parametrize("first", [0, 100])
def test_random_programs_agree_with_eager(first):
    assert not list(failures(range(first, first + 100)))


def test_a_failure_shrinks_to_the_lines_that_matter():
    program = Program(1)
    culprit = program.lines[-2]
    script = shrink(program, lambda _, lines, kept: culprit in lines and "differs")
    assert script.splitlines() == [culprit, "# v0: differs"]
