"""The arithmetic of `derive`, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, frames, noise, refused, same, write

import gridshard
from gridshard import limits
from gridshard.transforms.expression import evaluate, parse

VALUES = {"a": noise(200).astype("f8"), "b": noise(200, seed=1).astype("f8")}
VALUES["a"][::17], VALUES["b"][::23], VALUES["b"][5::31] = np.nan, np.nan, 0
INFIX = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


def strictly(function, *arguments):
    """Missing wherever an argument is missing, or the result is not finite."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*arguments), "f8")
    return np.where(np.isfinite(result) & ~np.isnan(sum(arguments)), result, np.nan)


def larger(parts):
    """From (text, value) pairs, more such pairs."""

    def call(name, *given):
        return f"{name}({', '.join(text for text, _ in given)})", strictly(
            getattr(np, name), *(value for _, value in given)
        )

    def infix(sign, one, other):
        return f"({one[0]}) {sign} ({other[0]})", strictly(INFIX[sign], one[1], other[1])

    def logic(sign, one, other):
        function = {"&": np.logical_and, "|": np.logical_or}[sign]
        tests = [strictly(np.greater, value, 0) for _, value in (one, other)]
        return f"(({one[0]}) > 0) {sign} ~(({other[0]}) <= 0)", strictly(function, *tests)

    def where(test, one, other):
        chosen = np.where(np.isnan(test[1]), np.nan, np.where(test[1] > 0, one[1], other[1]))
        return f"where(({test[0]}) > 0, {one[0]}, {other[0]})", chosen

    unary = st.sampled_from(["abs", "sqrt", "exp", "log", "log1p", "log10", "sin", "cos", "tan"])
    return st.one_of(
        st.builds(call, unary, parts),
        st.builds(call, st.sampled_from(["arctan2", "minimum", "maximum"]), parts, parts),
        st.builds(call, st.just("clip"), parts, parts, parts),
        st.builds(infix, st.sampled_from(list(INFIX)), parts, parts),
        st.builds(logic, st.sampled_from("&|"), parts, parts),
        st.builds(where, parts, parts, parts),
        parts.map(lambda part: (f"-({part[0]})", -part[1])),
        parts.map(lambda part: (f"isnan({part[0]})", np.isnan(part[1]) * 1.0)),
    )


LEAVES = st.sampled_from(
    [*VALUES.items(), ("`b`", VALUES["b"]), *((str(n), np.float64(n)) for n in (0, 2, 0.5))]
)


@settings(max_examples=400)
@given(st.recursive(LEAVES, larger, max_leaves=8))
def test_any_expression_is_as_in_numpy(pair):
    with np.errstate(all="ignore"):
        found = np.asarray(evaluate(parse(pair[0]), VALUES), "f8")
    found, expected = np.broadcast_arrays(np.where(np.isfinite(found), found, np.nan), pair[1])
    close(found, expected, 1e-4)


@pytest.mark.parametrize(
    "text, value",
    [("-2**2", -4), ("2**3**2", 512), ("1 - 2 - 3", -4), ("8 / 2 * 2", 8), ("1e3 + .5", 1000.5)],
)
def test_precedence(text, value):
    assert evaluate(parse(text), {}) == value


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_hypot_neither_overflows_nor_vanishes(scale):
    u, v = noise(50) * np.float32(scale), noise(50, seed=1) * np.float32(scale)
    with np.errstate(all="ignore"):
        close(evaluate(parse("hypot(u, v)"), {"u": u, "v": v}) / np.hypot(u, v), np.ones(50), 1e-6)


@pytest.mark.parametrize(
    "text, words",
    [
        ("__import__('os').mkdir('made')", "not allowed in an expression"),
        ("a + 0x" + "f" * 3900, "too large"),
        ("a[0x" + "f" * 3900 + "]", "too large"),
        ("a.real", "not allowed in an expression"),
        ("a[0]", "not allowed in an expression"),
        ("'a'", "not allowed in an expression"),
        ("a ^ 2", "`**`"),
        ("a > 0 and a < 1", "`&`"),
        ("a > 0 & a < 1", "brackets"),
        ("0 < a < 1", "brackets"),
        ("latitude > -60 & (a > 0.5)", "brackets"),
        ("(a > 0) | a < 1", "brackets"),
        ("(a > a & a)", "brackets"),
        ("a # + 1", "'#'"),
        ("10u + 1", "backticks"),
        ("sqr(a)", "sqrt"),
        ("hypot(a)", "2 arguments"),
        ("t2 + 1", "t2m"),
        ("", "cannot be read"),
        ("a+" * limits.EXPRESSION_LENGTH + "a", "characters"),
        ("-" * (limits.EXPRESSION_DEPTH + 1) + "a", "deep"),
        ("(" * 1000 + "a" + ")" * 1000, "cannot be read"),
    ],
    ids=lambda each: each[:20],
)
def test_what_is_no_arithmetic_is_refused(text, words):
    write("a.nc", {"a": noise(2, 3, 4), "t2m": noise(2, 3, 4)})
    with refused("'speed'", words):
        gridshard.open_source("a.nc", transforms=[{"derive": {"speed": text}}])


def test_huge_powers_take_no_time_and_are_missing():
    write("a.nc", {"a": noise(2, 3, 4)})
    assert np.isnan(frames("a.nc", transforms=[{"derive": {"a": "a + 9**9**9**9"}}])).all()


def test_names_that_need_backticks():
    write("a.nc", {"10u": (u := noise(2, 3, 4)), "lambda": u, "pi": u})
    derive = {"x": "`10u` + `lambda` + pi"}
    same(frames("a.nc", transforms=[{"derive": derive}, {"select": "x"}])[:, 0], u + u + u)


@pytest.mark.parametrize(
    "given, units",
    [
        ("hypot(u, v)", "m s-1"),
        ("-abs(u) + v", "m s-1"),
        ("where(t > 280, u, nan)", "m s-1"),
        ("maximum(u, 0)", "m s-1"),
        ("t > 280", "1"),
        ("t - 273.15", ""),
        ("u * 3.6", ""),
        ("u + t", ""),
        ({"expression": "t - 273.15", "units": "degC"}, "degC"),
    ],
    ids=str,
)
def test_units_follow_or_are_dropped(given, units):
    attrs = {"u": {"units": "m s-1"}, "v": {"units": "m/s"}, "t": {"units": "K"}}
    write("a.nc", dict.fromkeys("uvt", noise(2, 3, 4)), attrs=attrs)
    assert (
        gridshard.open_source("a.nc", transforms=[{"derive": {"t": given}}]).sel(channel="t").units == units
    )
