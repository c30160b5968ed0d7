"""OCR: the words in a picture, read by PP-OCR's detector and recogniser."""
