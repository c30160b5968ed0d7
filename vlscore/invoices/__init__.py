"""The invoice and receipt presets, and the checks of their sums."""
