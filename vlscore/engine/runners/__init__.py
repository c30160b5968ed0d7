"""What runs each part of a model: our fused kernels, or transformers' stock modules."""
