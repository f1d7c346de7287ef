"""The test runner for Django: ``python manage.py test --testrunner dbfixtures.django.Runner``."""

from dbfixtures._django.runner import Runner
from dbfixtures._django.takeover import database

__all__ = ["Runner", "database"]
