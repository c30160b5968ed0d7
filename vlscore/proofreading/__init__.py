"""Proofreading: a model's transcription of a page, checked against the page's own words."""
