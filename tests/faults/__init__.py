"""The fault campaign. docs/faults.md has the method."""
