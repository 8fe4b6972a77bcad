"""All that differs between PyTorch's releases, and every patch to PyTorch.

`tests/compat/` has a test for each, which fails when PyTorch no longer needs it.
"""
