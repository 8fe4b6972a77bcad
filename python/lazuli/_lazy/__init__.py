"""The Python side of the lazy device."""
