"""The types that every layer shares: the settings, the internal request and the reply."""
