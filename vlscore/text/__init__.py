"""Between text and tokens: prompts, the output parser, and loop detection."""
