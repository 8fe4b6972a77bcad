"""What depends on PyTorch's release, and every change to PyTorch's Python."""
