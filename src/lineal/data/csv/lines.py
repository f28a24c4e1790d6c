"""A delimited file line by line, for the search for its closing lines."""

from collections.abc import Callable, Iterable, Iterator

from lineal.data.closing import Line
from lineal.data.csv.body import Body
from lineal.data.csv.footer import count_filled
from lineal.data.csv.header import is_blank
from lineal.data.csv.text import count_byte
from lineal.place import Place


def lines_of(body: Body, fits: Callable[[list[str]], bool]) -> Iterator[Iterable[Line]]:
    """Yields the lines of each piece that is a partition."""

    def parsed(piece: bytes, start: int, after_gap: bool) -> Iterator[Line]:
        expected = -1 if after_gap else 0
        for row in body.data_records(body.lined(piece)):
            if not is_blank(row.fields):
                place = Place(body.text.name, "line", start + row.first_line)
                yield Line(place, row.fields, fits(row.fields), row.first_line > expected)
                expected = row.end_line

    start, after_gap = body.lines_above + 1, False
    for number, piece in enumerate(body.pieces()):
        if piece or not number:
            yield parsed(piece, start, after_gap)
        start += count_byte(piece, "\n")
        after_gap = not body.trimmed(piece[piece.rfind(b"\n", 0, -1) + 1 :])


def footer_from(body: Body, line: int) -> int:
    """Counts the lines that are not blank, from this one to the end of the file."""
    footer, above = 0, line - 1
    for piece, _ in body.joined():
        if above <= (lines := count_byte(piece, "\n")):
            footer += count_filled(piece.split(b"\n", above)[-1], body.separator)
        above = max(0, above - lines)
    return footer
