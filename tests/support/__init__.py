"""Code that tests share. The fixtures are in conftest.py."""

from tests.support.expect import refused, wait_until
from tests.support.postgres import sql

__all__ = ["refused", "sql", "wait_until"]
