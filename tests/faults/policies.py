"""The two policies that the campaign swaps, and what each asks for, worked out independently."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

REFUNDS_PER_CUSTOMER = 2500
CREDITS_PER_WINDOW = 3
WINDOW_SECONDS = 4
GROUPS = {"support": {"sam"}, "finance": {"fiona", "frank"}}


@dataclass(frozen=True)
class Policy:
    one_approval_above: int
    two_approvals_above: int
    payouts_denied_above: int

    @cached_property
    def text(self):
        return f"""\
version: 1
name: shop
default: deny
review: {{expires: 6s, use_within: 6s}}
tools:
  send_email: {{track: true}}
  close_account: {{track: true}}
  refund: {{editable: [args.amount]}}
  payout: {{editable: [args.amount]}}
rules:
  - {{name: everyday, tools: [send_email, issue_credit, refund], effect: allow}}
  - name: large-refunds
    tools: [refund]
    above: {{args.amount: {self.one_approval_above}}}
    effect: review
    review: {{by: [finance]}}
  - name: huge-refunds
    tools: [refund]
    above: {{args.amount: {self.two_approvals_above}}}
    effect: review
    review: {{by: [finance], approvals: 2}}
  - {{name: payouts, tools: [payout], effect: review, review: {{by: [support]}}}}
  - name: huge-payouts
    tools: [payout]
    above: {{args.amount: {self.payouts_denied_above}}}
    effect: deny
limits:
  - name: refunds-per-customer
    tools: [refund]
    sum: args.amount
    per: context.customer
    above: {REFUNDS_PER_CUSTOMER}
    effect: deny
  - name: credits
    tools: [issue_credit]
    window: {WINDOW_SECONDS}s
    above: {CREDITS_PER_WINDOW}
    effect: deny
"""

    @property
    def version(self):
        return sha256(self.text.encode()).hexdigest()

    def allows(self, tool, amount, approvers):
        if tool == "refund":
            needed = (amount > self.one_approval_above) + (amount > self.two_approvals_above)
            return len(approvers & GROUPS["finance"]) >= needed
        if tool == "payout":
            return amount <= self.payouts_denied_above and bool(approvers & GROUPS["support"])
        return tool in ("send_email", "issue_credit")


LOOSE = Policy(one_approval_above=500, two_approvals_above=900, payouts_denied_above=950)
STRICT = Policy(one_approval_above=300, two_approvals_above=600, payouts_denied_above=600)
BY_VERSION = {policy.version: policy for policy in (LOOSE, STRICT)}
