"""``lazuli bench``.

A worker may run under another installation's Python, which loads this folder as the top-level
package ``_bench``. So imports in it are relative, and only the engines import ``lazuli``.
"""
