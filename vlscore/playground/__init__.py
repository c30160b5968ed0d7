"""`vlscore ui`: a page to try the service on. `layout`, `page` and `server` need Gradio."""
