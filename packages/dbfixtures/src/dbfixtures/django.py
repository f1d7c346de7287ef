"""The test runner for Django: ``python manage.py test --testrunner dbfixtures.django.Runner``."""

from dbfixtures._django.databases import database
from dbfixtures._django.runner import Runner

__all__ = ["Runner", "database"]
