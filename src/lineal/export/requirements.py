"""What an exported model expects of the table that it runs on."""

from lineal.design.design import Design
from lineal.errors import quoted

_HUGE = 100_000  # bytes of SQL
_TYPES = {"number": "numbers", "boolean": "true or false", "label": "text"}
_DATES = {
    "sql": "dates or times",
    "sqlite": "dates as ISO text",
    "python": "dates or ISO text",
}


def expected_columns(design: Design, target: str) -> str:
    """Names the columns by type, for a SQL dialect or for "python"."""
    types = _TYPES | {"date": _DATES.get(target, _DATES["sql"])}
    found: dict[str, dict[str, None]] = {}
    for name in design.inputs:
        found.setdefault(types[design.types[name].kind], {})[quoted(design.header(name))] = None
    lines = [f"  {kind}: {', '.join(names)}" for kind, names in found.items()]
    return "\n".join(["It expects these columns:", *lines]) if lines else "It needs no column."


def size_warning(sql: str) -> str | None:
    """Returns a sentence if an expression is so long that a database may struggle with it."""
    if (size := len(sql.encode())) < _HUGE:
        return None
    return (
        f"The expression is {size / 1000:,.0f} kB long, so a database may be slow to plan it, or "
        "refuse it. Try it on a few rows, or export a simpler model, or predict in Python."
    )
