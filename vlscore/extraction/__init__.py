"""From a JSON answer to `data`, with a confidence and a source for each value."""
