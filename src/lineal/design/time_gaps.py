"""Tells of times for which one period earlier is not what a user would take it for."""

from collections.abc import Iterator

from lineal.data.batch import number_label
from lineal.design.design import Design
from lineal.design.series import NO_ROW, Series
from lineal.errors import LinealError, counted, quoted
from lineal.formula import functions
from lineal.notes import Note

_RENUMBER = "number the periods 1, 2, 3 and so on, or give dates"


def gap_notes(design: Design, series: Series) -> Iterator[Note]:
    """Warns where the times lose rows or stretch a lag, and refuses where they lose all rows."""
    if series.is_whole:
        yield from _whole_number_notes(design, series)
    elif design.shifts:
        yield from _calendar_notes(design, series)


def _calendar_notes(design: Design, series: Series) -> Iterator[Note]:
    shift, kind = design.shifts[0], design.types[str(design.time)].kind
    rule = f"One period earlier is the previous {quoted(design.time)} in any row"
    if stray := series.stray():
        text = (
            f"{rule}, and {number_label(float(stray.time), kind)} is in only "
            f"{counted(stray.rows, 'row')}. So at least {counted(stray.lost, 'row')} after it can "
            f"have no {shift.text}. If those are one period, give them one time, such as the year."
        )
        if (series.earlier(functions.count(shift)) == NO_ROW).all():
            raise LinealError(text)
        yield Note.warning("time-gap", text)
    elif kind == "date" and (leap := series.leap()):
        after, before, usual = leap
        ends = " to ".join(number_label(float(end), kind) for end in (after, before))
        yield Note.warning(
            "time-gap",
            f"{rule}, so {shift.text} spans the {before - after:,.0f} days from {ends}, where the "
            f"usual step is {usual:.3g}. If periods are missing there, add a row for each with "
            "only its date, or give the periods as whole numbers.",
        )


def _whole_number_notes(design: Design, series: Series) -> Iterator[Note]:
    for shift in {functions.count(shift): shift for shift in reversed(design.shifts)}.values():
        periods = functions.count(shift)
        if not (gap := series.gap(periods)):
            continue
        ends = " to ".join(number_label(float(end)) for end in (gap.after, gap.before))
        jump = f"Whole-number times step by 1, and {quoted(design.time)} jumps from {ends}"
        if (series.earlier(periods) == NO_ROW).all():
            raise LinealError(
                f"{jump}, so {shift.text} has no value in any row. Give the step, as in "
                f"{shift.value}({shift.parts[0].text}, {gap.before - gap.after:.0f}), {_RENUMBER}."
            )
        yield Note.warning(
            "time-gap",
            f"{jump}. Such gaps in the whole table leave {counted(gap.rows, 'row')} without "
            f"{shift.text}. If no period is missing there, as between 202012 and 202101, "
            f"{_RENUMBER}.",
        )
