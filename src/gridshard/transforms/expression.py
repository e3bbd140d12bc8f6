"""The arithmetic of `derive`. Python's parser reads the text, and nothing of it is ever run as Python."""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gridshard import limits, native
from gridshard.errors import GridshardError, unknown
from gridshard.quantities.arithmetic import Operand, result_of
from gridshard.quantities.quantity import Quantity


def _strictly(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that could make a number of a missing value, as `nan > 0` and `1 / inf` would."""

    def strict(*arguments: Any) -> Any:
        result = np.asarray(function(*arguments), np.result_type(*arguments))
        for argument in arguments:
            if not (finite := np.isfinite(argument)).all():
                result = np.where(finite, result, np.nan)
        return result

    return strict


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(np.isfinite(condition), np.where(condition != 0, chosen, otherwise), np.nan)


def _hypot(one: Any, other: Any) -> Any:
    """np.hypot is several times slower."""
    if native.kernels and all(map(native.is_plain_float32, (one, other))) and one.shape == other.shape:
        result = np.empty_like(one)
        native.kernels.hypotenuse(one, other, result, result.size)
        return result
    squares = np.square(one, dtype=np.float64) + np.square(other, dtype=np.float64)
    return np.sqrt(squares).astype(np.result_type(one, other))


# Each with its number of arguments.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{
        name: (getattr(np, name), 1) for name in ("abs", "sqrt", "log", "log1p", "log10", "sin", "cos", "tan")
    },
    **{name: (_strictly(getattr(np, name)), 2) for name in ("arctan2", "minimum", "maximum")},
    "exp": (_strictly(np.exp), 1),
    "hypot": (_hypot, 2),
    "clip": (_strictly(np.clip), 3),
    "where": (_where, 3),
    "isnan": (lambda value: (~np.isfinite(value)).astype(np.float32), 1),
}
_TESTS = {
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "BitAnd": np.logical_and,
    "BitOr": np.logical_or,
}
# By the name of the operator's class in `ast`.
_OPERATORS: dict[str, tuple[Callable[..., Any], int]] = {
    "Add": (np.add, 2),
    "Sub": (np.subtract, 2),
    "Mult": (np.multiply, 2),
    "Div": (_strictly(np.divide), 2),
    "Pow": (_strictly(np.power), 2),
    "USub": (np.negative, 1),
    "UAdd": (np.positive, 1),
    "Invert": (_strictly(np.logical_not), 1),
    **{name: (_strictly(test), 2) for name, test in _TESTS.items()},
}
_CALLS = _FUNCTIONS | _OPERATORS
_ADVICE = {
    "BitXor": "Write a power as `**`.",
    "BoolOp": "Write `and` as `&` and `or` as `|`, as in `(a > 0) & (b > 0)`.",
    "Not": "Write `not` as `~`.",
    "IfExp": "Write `where(CONDITION, a, b)`.",
}
_BRACKETS = "Put each comparison in brackets, as in `(a > 0) & (a < 1)`."


@dataclass(frozen=True)
class Instruction:
    """An expression is a list of these in postfix order: a call takes the values before it."""

    kind: Literal["number", "name", "call"]
    value: Any


Program = tuple[Instruction, ...]


def parse(text: str) -> Program:
    if len(text) > limits.EXPRESSION_LENGTH:
        raise GridshardError(
            f"the expression has over {limits.EXPRESSION_LENGTH:,} characters. Split it into several derived "
            "variables."
        )
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        # It ends in more underscores than the whole text has, so it cannot clash with a name there.
        name = f"quoted{len(quoted)}{'_' * (text.count('_') + 1)}"
        quoted[name] = match[1]
        return f" {name} "

    plain = " ".join(re.sub(r"`([^`]+)`", placeholder, text).replace("\N{MINUS SIGN}", "-").split())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if "#" in plain:  # Python would drop the rest as a comment
                raise SyntaxError("'#' is not an operator")
            tree = ast.parse(plain, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = getattr(error, "msg", "it is too deeply nested")
        raise GridshardError(
            f"'{text[:80]}' cannot be read ({why}). A name such as 10u or t_0.5 goes in backticks."
        ) from None
    _check_numbers(tree)
    _check_brackets(tree, plain.encode())
    return tuple(_instructions(tree.body, quoted, 0))


def _check_numbers(tree: ast.AST) -> None:
    for value in (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)):
        if isinstance(value, int) and value > sys.float_info.max:
            raise GridshardError(
                "it has a number above 1e308, which is too large to compute with. Correct it."
            )


def _check_brackets(tree: ast.AST, text: bytes) -> None:
    """As in NumPy, `t > u & v` would mean `t > (u & v)`."""
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
        for side in node.left, *node.comparators:
            if isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr):
                before, after = (
                    text[node.col_offset : side.col_offset],
                    text[side.end_col_offset : node.end_col_offset],
                )
                if not (before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")):
                    whole = text[node.col_offset : node.end_col_offset].decode()
                    raise GridshardError(f"'{whole[:80]}' would not mean what it seems to. {_BRACKETS}")


def _instructions(node: ast.expr, quoted: Mapping[str, str], depth: int) -> Iterator[Instruction]:
    if depth > limits.EXPRESSION_DEPTH:
        raise GridshardError(
            f"the expression is nested over {limits.EXPRESSION_DEPTH} deep. Split it into several derived "
            "variables."
        )
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield Instruction("number", float(node.value))  # type: ignore[arg-type]
    elif isinstance(node, ast.Name):
        yield Instruction("name", quoted.get(node.id, node.id))
    else:
        call, arguments = _call(node)
        for argument in arguments:
            yield from _instructions(argument, quoted, depth + 1)
        yield Instruction("call", call)


def _call(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """The name of a node's function or operator, and its arguments."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        name = node.func.id
        if name not in _FUNCTIONS:
            raise unknown("function", name, _FUNCTIONS)
        if len(node.args) != (count := _FUNCTIONS[name][1]):
            raise GridshardError(f"`{name}` takes {count} argument{'s' * (count > 1)}, not {len(node.args)}.")
        return name, node.args
    operator: ast.AST = node
    arguments: list[ast.expr] = []
    if isinstance(node, ast.BinOp):
        operator, arguments = node.op, [node.left, node.right]
    elif isinstance(node, ast.UnaryOp):
        operator, arguments = node.op, [node.operand]
    elif isinstance(node, ast.Compare):
        operator, arguments = node.ops[0], [node.left, *node.comparators]
    name = type(operator).__name__
    # As in NumPy, `a > 0 & b > 0` would mean `a > (0 & b) > 0`.
    if len(arguments) > 2 or (name in ("BitAnd", "BitOr") and ast.Constant in map(type, arguments)):
        raise GridshardError(f"'{ast.unparse(node)[:80]}' would not mean what it seems to. {_BRACKETS}")
    if name not in _OPERATORS:
        advice = _ADVICE.get(name, "Use numbers, names, + - * / **, comparisons, & | ~ and plain functions.")
        raise GridshardError(f"'{ast.unparse(node)[:80]}' is not allowed in an expression. {advice}")
    return name, arguments


def _run(program: Program, leaf: Callable[[Instruction], Any], call: Callable[[str, list[Any]], Any]) -> Any:
    stack: list[Any] = []
    for instruction in program:
        if instruction.kind == "call":
            count = _CALLS[instruction.value][1]
            stack[-count:] = [call(instruction.value, stack[-count:])]
        else:
            stack.append(leaf(instruction))
    return stack[0]


def evaluate(program: Program, values: Mapping[str, Any]) -> Any:
    """Whatever is not finite is missing, in the values and in the result."""

    def call(name: str, arguments: list[Any]) -> Any:
        result = _CALLS[name][0](*arguments)
        return result if np.ndim(result) else float(result)  # NumPy's scalars would make arrays float64

    return _run(program, lambda leaf: leaf.value if leaf.kind == "number" else values[leaf.value], call)


def quantity_of(
    program: Program, operands: Mapping[str, Operand], check: Callable[[str, list[Operand]], None] | None
) -> Quantity:
    """`operands` has each name's quantity, or its number if it is a constant. `check` sees each operation."""

    def call(name: str, arguments: list[Operand]) -> Operand:
        if any(isinstance(argument, Quantity) for argument in arguments):
            if check:
                check(name, arguments)
            return result_of(name, arguments)
        with np.errstate(all="ignore"):
            return float(_CALLS[name][0](*arguments))

    result = _run(program, lambda leaf: leaf.value if leaf.kind == "number" else operands[leaf.value], call)
    return replace(result, standard_name="") if isinstance(result, Quantity) else Quantity()
