"""The name by which readers hand a formula the clock times of a column that has a zone."""


def clock_key(column: str) -> str:
    """Returns a name that no column has."""
    return f"\0clock of {column}"
