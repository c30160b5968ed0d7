"""The inference engine: loading, the scheduler, decoders, caches, sampling and grammars."""
