"""What depends on PyTorch's release, and the lasting changes to PyTorch's Python."""
