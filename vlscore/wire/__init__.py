"""How requests arrive and replies leave: HTTP in two dialects, and folders of files."""
