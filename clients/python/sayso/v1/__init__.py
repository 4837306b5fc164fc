"""Stubs generated from protos/sayso/v1 by `make protos`."""
