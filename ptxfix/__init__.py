"""Find, prove and fix bulk copies into `.shared::cluster`. Modules that start with an underscore are private."""

__version__ = "0.1.0"
