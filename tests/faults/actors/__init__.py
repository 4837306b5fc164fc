"""The programs that use the gate during a campaign. They import the client and no sidecar code."""
