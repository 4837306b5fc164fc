"""The Sayso sidecar. Its interfaces are the RPCs and the command; these modules are private."""
