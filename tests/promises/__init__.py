"""The promises in docs/guarantees.md, tested from outside: over gRPC, on real replicas."""
