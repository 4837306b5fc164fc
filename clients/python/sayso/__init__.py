"""The Python client of the Sayso policy gate."""
