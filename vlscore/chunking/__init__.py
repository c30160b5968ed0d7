"""Converted pages as chunks for a search index, each with its pages and its path of headings."""
