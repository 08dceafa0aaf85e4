"""The Django project and the HTTP edge."""
