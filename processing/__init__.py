"""Bytes to pictures, the cached processor loader, and the errors that input can cause."""
