"""Adds and removes identities. The file is edited as text, so what people typed stays as it is."""

import fcntl
import json
import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from sayso_sidecar.auth.identity_file import (
    Identity,
    checked_group,
    checked_name,
    parse_identities,
    read_identities,
)
from sayso_sidecar.auth.principal import Role
from sayso_sidecar.auth.tokens import new_token, token_hash
from sayso_sidecar.errors import UserError
from sayso_sidecar.text import shorten, visible
from sayso_sidecar.yamlfile import MAX_BYTES, Document, FileError, read_text

__all__ = ["Identity", "add_identity", "read_identities", "remove_identity"]

_PREAMBLE = "# Who may call Sayso. `sayso identity add` makes a token and keeps only its hash here."
_KEY = re.compile(r"^(identities:)(?: *\[ *\])?", re.IGNORECASE)
_NO_CONTENT = re.compile(r"\s*(#.*)?|\.\.\.\s*")


def add_identity(path: Path, name: str, role: Role, groups: Iterable[str] = ()) -> str:
    """Returns the new identity's token, which is stored nowhere."""
    token = new_token()
    name = _checked("name", name, checked_name)
    groups = dict.fromkeys(_checked("group", group, checked_group) for group in groups)
    new = Identity(name, Role(role), tuple(groups), token_hash(token))
    with _locked(path):
        text = read_text(path) if path.exists() else ""
        if all(map(_NO_CONTENT.fullmatch, text.splitlines())):
            text = f"{text.rstrip() or _PREAMBLE}\nidentities: []\n"
        identities = parse_identities(text, path)
        if taken := _named(identities, name):
            raise UserError(
                f"{path} already has {taken.name}. Choose another name, "
                "or remove that identity first to replace its token."
            )
        lines = [_KEY.sub(r"\1", line) for line in text.splitlines()]
        spans = _entry_lines(text, len(identities))
        dash = re.match(" *(?=-)", lines[spans[0].start]) if spans else None
        end = spans[-1].stop if spans else _end_of_content(lines, len(lines))
        lines[end:end] = [(dash[0] if dash else "  ") + line for line in _entry(new)]
        _save(path, text, lines, [*identities, new])
    return token


def remove_identity(path: Path, name: str) -> None:
    with _locked(path):
        text = read_text(path)
        identities = parse_identities(text, path)
        found = _named(identities, name)
        if found is None:
            raise UserError(f"{path} has no identity named {visible(name)}.")
        gone = _entry_lines(text, len(identities))[identities.index(found)]
        identities.remove(found)
        lines = [line for number, line in enumerate(text.splitlines()) if number not in gone]
        if not identities:  # said outright, since a file cut off after the key is refused
            lines = [_KEY.sub(r"\1 []", line) for line in lines]
        _save(path, text, lines, identities)


def _checked(kind: str, label: str, check: Callable[[str], str]) -> str:
    try:
        return check(label)
    except ValueError as fault:
        raise UserError(
            f"Cannot use the {kind} `{visible(shorten(label, 80))}`: {fault}."
        ) from None


def _named(identities: list[Identity], name: str) -> Identity | None:
    return next((one for one in identities if one.name.casefold() == name.casefold()), None)


def _entry(identity: Identity) -> list[str]:
    groups = ", ".join(map(_scalar, identity.groups))
    return [
        f"- name: {_scalar(identity.name)}",
        f"  role: {identity.role}",
        *([f"  groups: [{groups}]"] if groups else []),
        f"  token_sha256: {identity.token_sha256}",
    ]


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"(?!(null|true|false)$)[a-z][\w.@-]*", text, re.IGNORECASE)
    return text if plain else json.dumps(text, ensure_ascii=False)


def _entry_lines(text: str, count: int) -> list[range]:
    """The lines of each entry, less the comments after it, which are about the next."""
    document, lines = Document(text, ""), text.splitlines()
    starts = []
    for index in range(count):
        line, _ = document.place(("identities", index))
        starts.append(line - (lines[line - 1].strip() == "-"))
    return [range(a, _end_of_content(lines, b)) for a, b in pairwise([*starts, len(lines)])]


def _end_of_content(lines: list[str], end: int) -> int:
    while end and _NO_CONTENT.fullmatch(lines[end - 1]):
        end -= 1
    return end


def _save(path: Path, old: str, lines: list[str], expected: list[Identity]) -> None:
    newline = "\r\n" if "\r\n" in old else "\n"
    text = "".join(line + newline for line in lines)
    if len(text.encode()) > MAX_BYTES:
        raise UserError(f"{path} would pass its limit of 1 MiB. Remove some identities first.")
    with suppress(FileError):
        if parse_identities(text, path) == expected:
            _replace(path.resolve(), text.encode())
            return
    raise UserError(
        f"{path} is unchanged, because the edit would disturb other entries. Start each on a line "
        "of its own with `- `, and write out any anchor that this one defines."
    )


def _replace(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            with suppress(FileNotFoundError):  # a sidecar that could read the old one still can
                old = path.stat()
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Locks the folder, since the file itself is replaced."""
    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
