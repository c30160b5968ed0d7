"""`vlscore eval`: results scored against known values."""
