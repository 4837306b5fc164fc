"""The use cases. Doors call these; these call policy, lifecycle and store."""
