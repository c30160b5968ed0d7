"""`vlscore.Client`, for programs and notebooks. `vlscore` itself exports its public names."""
