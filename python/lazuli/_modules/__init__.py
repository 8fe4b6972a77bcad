"""Calling, saving and loading an exported module."""
