"""A preset's file of several pages: split into documents, and read whole or page by page."""
