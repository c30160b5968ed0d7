"""JSON Schemas: the dialects that we accept, their grammars, and validation."""
