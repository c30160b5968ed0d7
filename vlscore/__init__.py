"""A scoring service that runs vision-language models on CPU."""
