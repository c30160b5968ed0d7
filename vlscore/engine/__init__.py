"""Tensors and time: loading, the scheduler, decoders, caches, sampling and grammars."""
