"""Every format that a matrix may have, by name."""

from .w8a16 import W8A16

FORMATS = {format.name: format for format in (W8A16,)}
