"""What a new process runs equals what the first one asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import pydantic
import pytest

import sayso
from sayso._signature import Signature
from tests.client.helpers import fails, held


class Colour(Enum):
    RED = "red"


class Size(IntEnum):
    LARGE = 3


@dataclass
class Line:
    price: Decimal
    due: date | None = None
    tags: list[Colour] = field(default_factory=list)


class Order(pydantic.BaseModel):
    lines: list[Line]
    order_id: UUID = pydantic.Field(alias="id")
    note: str = pydantic.Field("", exclude=True)
    site: pydantic.HttpUrl | None = None
    extra: dict[str, Any] = {}


class Cents(pydantic.BaseModel):
    amount: Annotated[int, pydantic.AfterValidator(lambda amount: amount * 100)]


class Point(NamedTuple):
    x: Decimal


class Price(TypedDict):
    net: Decimal


ORDER = Order(
    lines=[Line(Decimal("500.10"), date(2026, 1, 2), [Colour.RED])],
    id=UUID(int=7),
    note="left out of dumps",
    site="https://example.com/a",
    extra={"rate": 0.1},
)


def signature(hint):
    def tool(value):
        return value

    tool.__annotations__ = {"value": hint}
    return Signature(tool, "tool", ())


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal, Decimal("500.000000000000000001")),
        (Decimal, Decimal("500.10")),
        (int, 10000000000000001),
        (float, 0.1),
        (str, "\0 😀 \udc80"),
        (bytes, b"\xff"),
        (datetime, datetime(2026, 1, 2, 3, tzinfo=UTC)),
        (time, time(3, 4)),
        (Path, Path("a/b")),
        (Size, Size.LARGE),
        (Literal["a", 1], 1),
        (NewType("Money", Decimal), Decimal("1.10")),
        (int | Decimal, Decimal("1.5")),
        (Line | list[Line] | None, [Line(Decimal(1))]),
        (tuple[int, date], (1, date(2026, 1, 2))),
        (frozenset[int], frozenset({3})),
        (Sequence[Decimal], [Decimal("1.10")]),
        (Mapping[int, Colour], {1: Colour.RED}),
        (Point, Point(Decimal("1.10"))),
        (Price, {"net": Decimal("1.10")}),
        (Order, ORDER),
        (pydantic.RootModel[list[Decimal]], pydantic.RootModel[list[Decimal]]([Decimal("1.10")])),
        (dict, {"a": [0.1, Decimal("0.10000000000000000001"), None, True]}),
    ],
)
def test_a_value_comes_back_as_it_was(hint, value):
    text = signature(hint).snapshot((value,), {}).text
    assert repr(signature(hint).bind(text, {})()) == repr(value)


@pytest.mark.parametrize(
    ("hint", "given", "shown"),
    [
        (Decimal, " 800.10", "800.10"),
        (Decimal, 0.1, "0.1"),
        (int, 2.0, "2"),
        (Line, {"price": 1}, '{"price":1,"due":null,"tags":[]}'),
        (Cents, {"amount": 2}, '{"amount":200}'),
        (set[str], {"b", "c", "a"}, '["a","b","c"]'),
    ],
)
def test_the_gate_is_shown_the_converted_value(hint, given, shown):
    assert signature(hint).snapshot((given,), {}).text == f'{{"value":{shown}}}'


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        *[(Decimal, bad) for bad in ("NaN", "1,200", "1_000", True, None, Decimal("Infinity"))],
        (int, 1.5),
        (int, "1e999"),
        (float, Decimal("500.000000000000000001")),
        (str, 5),
        (Colour, "blue"),
        (Literal[1], True),
        (Line, {"price": 1, "discount": 2}),
        (Any, object()),
        (Any, {1: "a", "1": "b"}),
        (Any, pydantic.SecretStr("would come back as asterisks")),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(hint, given):
    with fails("BAD_ARGUMENTS", "tool did not run: value: "):
        signature(hint).snapshot((given,), {})


@pytest.mark.parametrize(
    ("hint", "approved"),
    [
        (Line, '{"price": 1}'),
        (list[Line], '[{"price": 1, "due": null}]'),
        (Cents, '{"amount": 200}'),
        (Cents, '{"amount": 0, "ignored": 1}'),
    ],
)
def test_a_type_that_would_add_to_or_change_the_approved_value_is_refused(hint, approved):
    with fails("BAD_ARGUMENTS", "adds to it or changes it"):
        signature(hint).bind(f'{{"value": {approved}}}', {})


def test_every_kind_of_parameter_is_shown_and_passed():
    def tool(a, /, b=2, *rest: Decimal, c=3, **more: date):
        return a, b, rest, c, more

    mapping = Signature(tool, "tool", ())
    text = mapping.snapshot((1, 2, "1.10"), {"due": "2026-01-02"}).text
    assert text == '{"a":1,"b":2,"rest":[1.10],"c":3,"due":"2026-01-02"}'
    assert mapping.bind(text, {})() == (1, 2, (Decimal("1.10"),), 3, {"due": date(2026, 1, 2)})
    with fails("BAD_ARGUMENTS", "taken by another parameter"):
        mapping.snapshot((1,), {"a": date(2026, 1, 2)})


def test_an_edit_of_an_unannotated_value_keeps_its_type():
    mapping = Signature(lambda amount, due: (amount, due), "tool", ())
    sent = mapping.snapshot((Decimal(800), date(2026, 1, 2)), {})
    edited = mapping.bind('{"amount": 600.5, "due": "2026-01-02"}', {}, sent)()
    assert repr(edited) == repr((Decimal("600.5"), date(2026, 1, 2)))


def test_a_model_and_a_large_checkpoint_survive_the_gate(sidecar, gate, run_id):
    @gate.guard(on_hold="raise")
    def book(order: Order):
        return order, len(sayso.current_action().checkpoint.data)

    with sayso.scope(checkpoint=sayso.Checkpoint(bytes(16 << 20))):
        action_id = held(book, ORDER)
    sidecar.fiona.approve(action_id)
    assert gate.resume(book, action_id) == (ORDER, 16 << 20)
