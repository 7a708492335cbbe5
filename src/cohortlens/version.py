"""The version, apart from `__init__` so that every layer can import it."""

__version__ = "0.3.0"
