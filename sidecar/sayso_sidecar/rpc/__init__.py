"""The gRPC door: it translates messages, and decides nothing."""
