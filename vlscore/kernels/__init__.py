"""Vector code over plain arrays, compiled by Numba for the CPU at hand."""
