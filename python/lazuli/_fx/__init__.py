"""From FX graphs to the torch dialect, for ``torch.compile`` and for exports."""
