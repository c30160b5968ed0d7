"""Requests with no transport: settings, admission and tasks."""
