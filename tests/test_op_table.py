from op_table import PAGE, definitions


def test_the_page_lists_the_ops_that_are_defined():
    """If this fails, run `make op-table`."""
    assert PAGE.read_text().endswith(f"\n{definitions()}\n")
