"""From a folder of safetensors, and perhaps a LoRA adapter, to packed matrices."""
