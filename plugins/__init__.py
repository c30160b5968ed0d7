"""What differs by model family. No other package knows a model's name."""
