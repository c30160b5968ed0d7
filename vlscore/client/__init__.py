"""How the commands get answers: from a model in this process, or from a running service."""
