"""Speed and memory. Nothing here runs in CI; docs/performance.md says how to run it."""
