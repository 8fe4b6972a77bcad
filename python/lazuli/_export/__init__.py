"""``lazuli.export``."""
