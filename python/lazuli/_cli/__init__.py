"""The command ``lazuli``."""
