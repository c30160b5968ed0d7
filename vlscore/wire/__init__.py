"""The two dialects of the API, scoring and chat: their requests, replies and streams."""
