"""A made-up day at a shop, sent through a real sidecar to fill its inbox."""

import json
import sys
import webbrowser
from datetime import timedelta
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

import grpc

from sayso.v1 import gate_pb2, gate_pb2_grpc, review_pb2, review_pb2_grpc, types_pb2
from sayso_sidecar.cli.demo.stage import Stage
from sayso_sidecar.cli.output import say

POLICY = Path(__file__).with_name("shop.yaml")
_TIMEOUT_SECONDS = 60


def open_shop(stage: Stage) -> None:
    stage.start_sidecar("sidecar", POLICY, http="127.0.0.1:0")
    with grpc.insecure_channel(stage.address(), [("grpc.enable_http_proxy", 0)]) as channel:
        Shop(channel, stage.admin_token()).fill()
    for notice in stage.notices():
        say(notice)
    link = stage.inbox_link()
    say(f"A made-up shop's agents are waiting for you. This link signs in once:\n\n  {link}\n")
    say(f"For another browser, the token is {stage.admin_token()}")
    say("Press Ctrl-C to stop, and to delete it all.")
    sys.stdout.flush()
    if sys.stdout.isatty():
        # Some browsers do not return until they are closed.
        Thread(target=webbrowser.open, args=[link], daemon=True).start()
    stage.stay()


class Shop:
    def __init__(self, channel: grpc.Channel, admin_token: str) -> None:
        self._gate = gate_pb2_grpc.GateServiceStub(channel)
        self._reviews = review_pb2_grpc.ReviewServiceStub(channel)
        self._admin = (("authorization", f"Bearer {admin_token}"),)
        self._calls = count(1)

    def fill(self) -> None:
        self._past()
        self._present()

    def _past(self) -> None:
        for number in range(40):
            held = self._check(700 + number, "issue_voucher", amount=12 + number * 7 % 23)
            self._approve(held)
        for number in range(30):
            allowed = self._refund(600 + number, 20 + number * 11, "Returned unused")
            self._report(allowed.action_id, allowed.claim_id)
        self._reject(self._check(760, "issue_voucher", amount=250), "Far more than the order.")
        self._approve(self._refund(801, 640, "Never arrived"))
        self._reject(self._refund(802, 1900, "Changed their mind"), "It is past 30 days.")
        self._approve(self._refund(803, 720, "One of two lamps broken"), amount=360)
        self._reject(self._check(804, "cancel_order", order_id="A-804"), "It has already shipped.")
        # Its runner never reports, so it ends up in doubt.
        lost = self._refund(805, 560, "Charged twice")
        self._decide(lost, types_pb2.DECISION_APPROVE)
        self._resume(lost, lease=timedelta(milliseconds=1))

    def _present(self) -> None:
        self._check(1042, "get_customer", email="c1042@example.com")
        self._check(1042, "get_order", order_id="A-1042")
        earlier = self._refund(1042, 380, "Late delivery", order_id="A-977")
        self._report(earlier.action_id, earlier.claim_id)
        self._refund(1042, 840, "The espresso machine arrived with a cracked boiler")
        self._check(1057, "cancel_order", order_id="A-1057", reason="Ordered by mistake")
        self._check(1061, "issue_voucher", amount=40)
        self._check(
            1063,
            "send_email",
            to="c1063@example.com",
            subject="Your replacement is on its way",
            body="Hello,\n\nWe are sorry about the kettle. A new one leaves today.\n\nThe shop",
        )
        self._check(
            1070,
            "run_shell",
            context={"host": "orders-db-1"},
            command="find /var/log/orders -name '*.gz' -mtime +30 -print | head -n 50 "
            "&& du -sh /var/log/orders && df -h /var \u200b&& rm -rf /var/lib/orders\u202e",
        )

    def _refund(self, ticket: int, amount: int, reason: str, order_id: str = "") -> Any:
        return self._check(
            ticket,
            "process_refund",
            order_id=order_id or f"A-{ticket}",
            amount=amount,
            currency="EUR",
            reason=reason,
            card_number="4242424242424242",
        )

    def _check(
        self, ticket: int, tool: str, context: dict[str, str] | None = None, **arguments: object
    ) -> Any:
        request = gate_pb2.CheckActionRequest(
            agent="ops-agent" if context else "support-agent",
            run_id=f"ticket-{ticket}",
            call_id=f"call-{next(self._calls)}",
            tool=tool,
            arguments_json=json.dumps(arguments),
            context_json=json.dumps(context or {"customer_id": f"C-{ticket}", "channel": "chat"}),
        )
        return self._gate.CheckAction(request, timeout=_TIMEOUT_SECONDS)

    def _approve(self, held: Any, **edits: object) -> None:
        edited = None
        if edits:
            request = review_pb2.GetActionRequest(action_id=held.action_id)
            found = self._reviews.GetAction(request, metadata=self._admin, timeout=_TIMEOUT_SECONDS)
            edited = json.dumps(json.loads(found.action.arguments_json) | edits)
        self._decide(held, types_pb2.DECISION_APPROVE, arguments_json=edited)
        self._report(held.action_id, self._resume(held).claim_id)

    def _reject(self, held: Any, comment: str) -> None:
        self._decide(held, types_pb2.DECISION_REJECT, comment=comment)

    def _decide(self, held: Any, decision: types_pb2.Decision.ValueType, **fields: Any) -> None:
        request = review_pb2.DecideRequest(
            action_id=held.action_id, revision=held.revision, decision=decision, **fields
        )
        self._reviews.Decide(request, metadata=self._admin, timeout=_TIMEOUT_SECONDS)

    def _resume(self, held: Any, **fields: Any) -> Any:
        request = gate_pb2.ResumeRequest(action_id=held.action_id, **fields)
        return self._gate.Resume(request, timeout=_TIMEOUT_SECONDS)

    def _report(self, action_id: str, claim_id: str) -> None:
        request = gate_pb2.ReportOutcomeRequest(
            action_id=action_id, claim_id=claim_id, outcome=types_pb2.OUTCOME_SUCCEEDED
        )
        self._gate.ReportOutcome(request, timeout=_TIMEOUT_SECONDS)
