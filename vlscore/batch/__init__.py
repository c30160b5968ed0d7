"""Folders of files: one request asked of each, and the results file."""
