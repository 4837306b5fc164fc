"""A proxy that puts the gate between an MCP client and an MCP server.

serving -> proxy -> clients -> gating -> upstream -> connection -> endpoint
"""
