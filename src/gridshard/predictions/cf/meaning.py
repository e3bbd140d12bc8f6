"""The attributes that say what a variable's numbers are: its units, its names and its cell methods."""

from collections import Counter
from collections.abc import Iterable

from gridshard.quantities.periods import MONTH, YEAR, Span, period_text
from gridshard.quantities.quantity import Quantity
from gridshard.quantities.units import cf_spelling, is_rate
from gridshard.sources.series import Channel

_METHODS = {"mean": "mean", "min": "minimum", "max": "maximum"}


def common_span(channels: Iterable[Channel]) -> Span | None:
    """The interval that most amounts and means cover. A file has one set of bounds for them all."""
    spans = Counter(channel.quantity.span for channel in channels if channel.quantity.span)
    return next((span for span, _ in spans.most_common(1)), None)


def attributes_of(channels: list[Channel], bounds: Span | None) -> dict[str, str]:
    """`channels` are those of one variable, and `bounds` is the interval that the file's bounds state."""
    first, methods = channels[0], {_cell_methods(channel.quantity, bounds) for channel in channels}
    name = first.quantity.standard_name
    # ECMWF gives its sums of energy the standard names of their fluxes. A flag's name needs its meanings.
    is_sum_of_flux = "flux" in name and "integral" not in name and not is_rate(first.units)
    is_misnamed = (is_sum_of_flux and first.quantity.kind != "scalar") or name.endswith("status_flag")
    attributes = {
        "units": cf_spelling(first.units),
        "standard_name": "" if is_misnamed else name,
        "long_name": first.long_name or first.variable,
        "cell_methods": methods.pop() if len(methods) == 1 else "",
    }
    return {key: text for key, text in attributes.items() if text}


def _cell_methods(quantity: Quantity, bounds: Span | None) -> str:
    def stated(method: str, seconds: int | None, is_in_bounds: bool) -> str:
        length = {MONTH: "month", YEAR: "year"}.get(seconds or 0) or period_text(seconds or 0)
        return f"time: {method}" + f" (over {length})" * bool(seconds and not is_in_bounds)

    if quantity.is_running or (quantity.kind == "amount" and not quantity.period):
        return ""  # a `sum` would be taken to cover one step
    is_in_bounds = bounds is not None and quantity.span == bounds
    methods = []
    if quantity.kind == "amount":
        methods.append(stated("sum", quantity.period, is_in_bounds and not quantity.statistic))
    if quantity.statistic:
        seconds = quantity.span.seconds if quantity.span else None
        methods.append(stated(_METHODS[quantity.statistic], seconds, is_in_bounds))
    return " ".join(methods) or ("time: point" if bounds and not quantity.span else "")
