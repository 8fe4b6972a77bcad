"""``lazuli.capture``: a function on the lazy device is traced at first, and then replayed."""
