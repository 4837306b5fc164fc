"""The audit's hashes, seals and keys. No database, no gRPC."""
