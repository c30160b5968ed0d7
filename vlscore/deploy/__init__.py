"""Deploying to Azure ML: the checks of the YAML files, and the calls of `az`."""
