"""``lazuli.report`` and ``lazuli.profile``."""
