"""The `vlscore` command."""
