import asyncio

import pytest

import sayso


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda gate: sayso.scope(run_id=7).__enter__(), "run_id is text"),
        (lambda gate: sayso.scope(context="{}").__enter__(), "mapping of facts"),
        (lambda gate: sayso.scope(checkpoint=b"a").__enter__(), "sayso.Checkpoint"),
        (lambda gate: sayso.Checkpoint("a"), "is bytes"),
        (lambda gate: gate.save_run(7, sayso.Checkpoint(b"a")), "run_id is text"),
        (lambda gate: gate.guard(on_hold="raise", no_effect=[KeyError]), "tuple"),
        (lambda gate: gate.guard(on_hold="wait", wait="1h"), "seconds"),
        (lambda gate: next(gate.watch(action_id="")), "action_id is empty"),
        (lambda gate: sayso.Worker(print), "takes a list"),
        (
            lambda gate: sayso.Worker(
                [gate.guard(on_hold="defer", queue="q", omit="db")(lambda db=None: db)],
                supply={"bd": 1},
            ),
            "No tool omits 'bd'",
        ),
    ],
)
def test_a_misused_option_is_refused_at_once_with_the_fix(gate, misuse, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        misuse(gate)


def test_an_object_is_guarded_as_its_call_method_would_be(gate):
    class Refund:
        async def __call__(self, amount: int):
            return amount

    class Lazy:
        def __call__(self):
            yield

    guard = gate.guard(on_hold="raise", name="process_refund")
    assert asyncio.run(guard(Refund())(80)) == 80
    with pytest.raises(TypeError, match="generator"):
        guard(Lazy())
