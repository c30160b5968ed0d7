"""Parsers from the markup in which models write a page to the blocks of `processing.page`.

Each takes an answer that was cut short anywhere, keeps every word, and needs linear time.
"""
