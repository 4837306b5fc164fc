"""The named queries in queries/*.sql."""

import re
from importlib.resources import files

SQL: dict[str, str] = {
    name: query.strip()
    for file in (files(__package__) / "queries").iterdir()
    for name, query in re.findall(
        r"^-- name: (\w+)\n(?:--[^\n]*\n)*(.*?);$", file.read_text("utf-8"), re.M | re.S
    )
}
