"""Picture files, such as JPEG, PNG, TIFF and HEIC, through Pillow."""
