"""The Django project and the HTTP edge."""

__version__ = "0.2.0"
