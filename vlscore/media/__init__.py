"""A request's files: fetched, measured, and decoded in worker processes."""
