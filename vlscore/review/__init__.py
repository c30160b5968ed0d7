"""A person's review of results: the decisions, their effect, and the page of `vlscore review`."""
