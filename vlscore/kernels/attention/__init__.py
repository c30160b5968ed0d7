"""Attention kernels, and the layout of the KV cache that they read."""
