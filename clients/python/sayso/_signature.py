"""Maps a function's parameters to the JSON object that the gate judges, and back."""

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from sayso import _json
from sayso._convert import convert, restore, says
from sayso._errors import SaysoError

_IMMUTABLE = frozenset({str, int, float, bool, Decimal, type(None)})


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A call's arguments, copied so that the caller can no longer change them."""

    values: dict[str, Any]
    omitted: dict[str, Any]
    text: str


class Signature:
    def __init__(self, function: Callable[..., Any], tool: str, omit: Collection[str]) -> None:
        self._function = function
        self._tool = tool
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        if unknown := set(omit) - parameters.keys():
            raise TypeError(f"{tool} has no parameter {min(unknown)!r} to omit.")
        first = next(iter(parameters), None)
        self.receiver = first if first in ("self", "cls") else None
        self._omit = {*omit, self.receiver} if self.receiver else set(omit)
        self._rest = next((n for n, p in parameters.items() if p.kind is p.VAR_KEYWORD), None)
        self._reviewed = [n for n in parameters if n not in self._omit and n != self._rest]

    def snapshot(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Snapshot:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = dict(bound.arguments)
        omitted = {name: given.pop(name) for name in self._omit}
        if self._rest in given:
            extra = given.pop(self._rest)
            self._refuse_clashes(extra, self._signature.parameters.keys() - {self._rest})
            given.update(extra)
        values = {}
        name = ""
        try:
            for name, value in given.items():
                value = convert(self._hint(name), value, parsed=False)
                if type(value) not in _IMMUTABLE:
                    _json.dumps(value)  # Names the argument, and spares copying a connection.
                    value = deepcopy(value)
                elif type(value) is not str:
                    _json.dumps(value)
                values[name] = value
        except ValueError as error:
            raise self._misfit(
                f"{name}: {error}. Pass another value, or leave the parameter out of the review "
                f"with omit=[{name!r}]"
            ) from error
        return Snapshot(values, omitted, _json.dumps(values))

    def check_names(self, names: Collection[str], omitted: Mapping[str, Any]) -> None:
        """Refuses arguments that would leave a parameter to a default that no one reviewed."""
        if missing := [name for name in self._reviewed if name not in names]:
            raise self._misfit(f"{missing[0]} is not among the reviewed arguments")
        self._refuse_clashes(names, self._omit)
        takes_any = self._rest is not None and self._rest not in self._omit
        if not takes_any and (unknown := set(names) - set(self._reviewed)):
            raise self._misfit(f"it has no parameter {min(unknown)!r}")
        self.check_supplied(omitted)

    def check_supplied(self, omitted: Mapping[str, Any]) -> None:
        for name in self._omit - omitted.keys():
            parameter = self._signature.parameters[name]
            variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
            if parameter.default is Parameter.empty and not variadic:
                fix = "a bound method" if name == self.receiver else f"supply={{{name!r}: ...}}"
                raise self._misfit(f"{name} is not stored with the action. Pass {fix}")

    def omitted_among(self, supply: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in supply.items() if name in self._omit}

    def bind(
        self, text: str, omitted: Mapping[str, Any], sent: Snapshot | None = None
    ) -> Callable[[], Any]:
        """The function, ready to call with the arguments that the gate returned."""
        values = sent.values if sent and text == sent.text else self._read(text, omitted, sent)
        values = {**values, **omitted}
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                args.extend(values.pop(name, ()))
            elif parameter.kind is Parameter.KEYWORD_ONLY:
                kwargs[name] = values.pop(name, parameter.default)
            elif parameter.kind is not Parameter.VAR_KEYWORD:
                args.append(values.pop(name, parameter.default))
            else:
                kwargs.update(values.pop(name, {}) if name in self._omit else values)
        return partial(self._function, *args, **kwargs)

    def result(self, text: str) -> Any:
        """A stored or reviewed result, as the annotated type if it fits that."""
        with suppress(ValueError):
            return restore(self._hints.get("return", Any), _json.loads_exact(text))
        return _json.loads(text)

    def _read(self, text: str, omitted: Mapping[str, Any], sent: Snapshot | None) -> dict[str, Any]:
        approved = _json.loads_exact(text)
        self.check_names(approved, omitted)
        own = sent.values if sent else {}
        values = {}
        for name, data in approved.items():
            hint = self._hint(name)
            if name in own and says(own[name], data):
                values[name] = own[name]
                continue
            if hint is Any and name in own:
                hint = type(own[name]) | Any
            try:
                values[name] = restore(hint, data)
            except ValueError as error:
                raise self._misfit(f"{name}: {error}") from error
        return values

    def _hint(self, name: str) -> Any:
        return self._hints.get(name if name in self._reviewed else self._rest or "", Any)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        """Read at the first call, when the names that they mention are defined."""
        hints: dict[str, Any] = {}
        for name, parameter in self._signature.parameters.items():
            if name in self._omit or parameter.annotation is Parameter.empty:
                continue
            try:
                hint = self._resolve(parameter.annotation)
            except NameError as error:
                raise self._misfit(
                    f"the annotation of {name} cannot be read ({error}). Import its type at the "
                    "top of the module"
                ) from error
            if parameter.kind is Parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            hints[name] = hint | None if parameter.default is None else hint
        if self._signature.return_annotation is not Parameter.empty:
            with suppress(NameError):
                hints["return"] = self._resolve(self._signature.return_annotation)
        return hints

    def _resolve(self, annotation: Any) -> Any:
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]

    def _refuse_clashes(self, names: Collection[str], taken: Collection[str]) -> None:
        if clashes := [name for name in names if name in taken]:
            raise self._misfit(f"the name {clashes[0]!r} is taken by another parameter")

    def _misfit(self, why: str) -> SaysoError:
        return SaysoError(f"{self._tool} did not run: {why}.", "BAD_ARGUMENTS")
