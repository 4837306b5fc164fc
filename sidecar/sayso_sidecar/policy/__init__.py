"""From a policy file to a ruling on a call. No database and no network."""

from sayso_sidecar.policy.engine import Policy
from sayso_sidecar.policy.facts import ToolFacts
from sayso_sidecar.policy.load import PolicyError, check_complete, compile_policy, read_policy

__all__ = ["Policy", "PolicyError", "ToolFacts", "check_complete", "compile_policy", "read_policy"]
