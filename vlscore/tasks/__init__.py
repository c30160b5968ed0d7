"""What a question may ask for. Each task gives the engine work, and makes an answer of it."""
