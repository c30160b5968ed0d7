"""The service inside Azure's inference server: HTTP, the request log and metrics."""
