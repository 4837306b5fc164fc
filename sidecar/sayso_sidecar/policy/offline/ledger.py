"""Running totals on a simulated clock."""

import math
import sqlite3
from datetime import datetime
from decimal import Decimal

from sayso_sidecar.policy.engine import Policy
from sayso_sidecar.policy.ruling import EXACT, Call, Effect, Ruling, Share


class Ledger:
    """Judges calls in order of time, as a sidecar would with its database.

    There can be a total for every call, so they are kept in SQLite's nameless scratch database,
    which spills to disk past a small cache and vanishes when it is closed.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._next_lapse = math.inf
        self._db = sqlite3.connect("")
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE totals (key TEXT PRIMARY KEY, total TEXT) WITHOUT ROWID;
            CREATE TABLE shares (until REAL, key TEXT, amount TEXT);
            CREATE INDEX by_lapse ON shares (until);
            """
        )

    def close(self) -> None:
        self._db.close()

    def judge(self, call: Call, now: datetime) -> Ruling:
        ruling = self._policy.judge(call, now)
        if not ruling.shares:
            return ruling
        self._lapse(now.timestamp())
        totals = {share.limit: self._total(_key(share)) for share in ruling.shares}
        return self._policy.judge(call, now, totals) if any(totals.values()) else ruling

    def count(self, ruling: Ruling, now: datetime, given_back: datetime | None = None) -> None:
        """Counts a call as granted now. A held one with `given_back` waits until then instead."""
        if ruling.effect is Effect.DENY:
            return
        for share in ruling.shares:
            key = _key(share)
            until = given_back.timestamp() if given_back else math.inf
            if share.window and not (given_back and ruling.effect is Effect.REVIEW):
                until = min(until, (now + share.window).timestamp())
            self._add(key, share.amount)
            if until < math.inf:
                row = (until, key, str(share.amount))
                self._db.execute("INSERT INTO shares VALUES (?, ?, ?)", row)
                self._next_lapse = min(self._next_lapse, until)

    def _lapse(self, now: float) -> None:
        if now < self._next_lapse:
            return
        lapsed = self._db.execute("SELECT key, amount FROM shares WHERE until <= ?", (now,))
        for key, amount in lapsed:
            self._add(key, Decimal(amount).copy_negate())
        self._db.execute("DELETE FROM shares WHERE until <= ?", (now,))
        self._next_lapse = (
            self._db.execute("SELECT min(until) FROM shares").fetchone()[0] or math.inf
        )

    def _total(self, key: str) -> Decimal:
        row = self._db.execute("SELECT total FROM totals WHERE key = ?", (key,)).fetchone()
        return Decimal(row[0] if row else 0)

    def _add(self, key: str, amount: Decimal) -> None:
        if total := EXACT.add(self._total(key), amount):
            self._db.execute("REPLACE INTO totals VALUES (?, ?)", (key, str(total)))
        else:
            self._db.execute("DELETE FROM totals WHERE key = ?", (key,))


def _key(share: Share) -> str:
    return share.key + share.limit
