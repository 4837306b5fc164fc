"""Tries a policy without a sidecar: warnings, explanations, test cases and replay."""
