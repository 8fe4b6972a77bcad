"""``lazuli bench``.

A worker may run under another installation's Python, and loads this folder without the package's
``__init__``. So imports in it are relative, and only the engines import ``lazuli``.
"""
