"""`vlscore ui`: a page to try the service on. Only `page.py` and `server.py` need Gradio."""
