from op_table import PAGE, decomposed, overloads_by_op, row_start


def test_the_page_lists_the_ops_that_are_defined():
    """If this fails, run `make op-table`."""
    lines = PAGE.read_text().splitlines()
    starts = [line.rsplit("|", 4)[0] + "|" for line in lines if line.startswith("| `")]
    assert starts == [row_start(*entry) for entry in overloads_by_op().items()]
    assert lines[-1] == decomposed()
