"""What a question may ask for. Each task is a generator that yields work and returns an answer."""
