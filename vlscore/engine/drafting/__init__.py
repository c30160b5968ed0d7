"""Speculative decoding's drafts: looked up in text that the request has, with no draft model."""
