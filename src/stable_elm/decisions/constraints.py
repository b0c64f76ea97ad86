"""Constraints, read from text into arithmetic on columns. The text is never run."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing, suggestion
from stable_elm.decisions.axes import Axis

Term = Callable[[Array], Any]  # of [cells | predictions]

_LONGEST = 2000
_OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.power, ast.USub: np.negative, ast.UAdd: np.positive},
}
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log10")},
    **{"min": np.minimum, "max": np.maximum},
}
_SPELLINGS = {"^": "**", "=": "==", "≤": "<=", "≥": ">=", "−": "-", "×": "*"}
_SYNTAX = (
    "Compare sums, products and powers of columns and numbers, as in 'a + 2 * b <= 10'. The "
    f"functions are {', '.join(_FUNCTIONS)}."
)


@dataclass(frozen=True)
class Condition:
    """It holds where ``gap`` is at most 0, or for an equality is 0."""

    text: str
    gap: Term
    is_equality: bool
    uses_predictions: bool


def conditions_of(texts: Any, axes: list[Axis], targets: Sequence[str]) -> list[Condition]:
    conditions = []
    for text in [texts] if isinstance(texts, str) or callable(texts) else texts or ():
        if not isinstance(text, str):
            raise ValueError(f"A constraint must be text, such as 'a + b <= 10'; got {text!r}.")
        if len(text) > _LONGEST:
            raise ValueError(f"A constraint may have {_LONGEST:,} characters; got {len(text):,}.")
        reader = _Reader(axes, [*(axis.code.name for axis in axes), *targets])
        try:
            parts = reader.test(ast.parse(reader.plain(text), mode="eval").body)
            if not reader.used:
                raise ValueError("it names no column.")
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise ValueError(f"Cannot read the constraint {text!r}. {_SYNTAX}") from None
        except ValueError as error:
            raise ValueError(f"Cannot use the constraint {text!r}: {error}") from None
        conditions += [Condition(text, *part, max(reader.used) >= len(axes)) for part in parts]
    return conditions


class _Reader:
    def __init__(self, axes: list[Axis], names: list[str]) -> None:
        self.axes, self.names, self.used = axes, names, set[int]()
        self._symbols: dict[str, int] = {}

    def plain(self, text: str) -> str:
        """In Python's syntax. A name may hold any character, and backticks mark one off."""
        words = [name for name in self.names if re.search(r"[^\W\d]", name)]
        names = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
        pattern = (
            rf"""`(?P<marked>[^`]*)`|(?<![\w.])(?P<bare>{names})(?![\w(])|"[^"]*"|'[^']*'"""
            r"|[<>=!]=|[\^=≤≥−×]"
        )

        def respelled(match: re.Match[str]) -> str:
            if (name := match["marked"] or match["bare"]) is None:
                return _SPELLINGS.get(match[0], match[0])
            self._symbols[symbol := f"_column_{len(self._symbols)}_"] = self._position(name)
            return f" {symbol} "

        return re.sub(pattern, respelled, text, flags=re.IGNORECASE).strip()

    def _position(self, name: str) -> int:
        folded = [name.casefold() for name in self.names]
        if name in self.names:
            return self.names.index(name)
        if folded.count(name.casefold()) == 1:
            return folded.index(name.casefold())
        hint = suggestion(name, self.names) or f" The columns are {listing(self.names)}."
        raise ValueError(f"there is no column {name!r}.{hint}")

    def _column(self, node: ast.Name) -> int:
        j = self._symbols[node.id] if node.id in self._symbols else self._position(node.id)
        self.used.add(j)
        return j

    def test(self, node: ast.expr) -> list[tuple[Term, bool]]:
        """Gaps that must all close, each with whether it is an equality."""
        match node:
            case ast.BoolOp(ast.And(), parts):
                return [condition for part in parts for condition in self.test(part)]
            case ast.BoolOp(ast.Or(), parts):
                options = [
                    _applied(np.maximum, [_applied(np.abs, [g]) if eq else g for g, eq in gaps])
                    for gaps in map(self.test, parts)
                ]
                return [(_applied(np.minimum, options), False)]
            case ast.Compare(first, signs, others):
                pairs = zip(signs, pairwise([first, *others]), strict=True)
                return [self._comparison(sign, *sides) for sign, sides in pairs]
        self._term(node)
        raise ValueError("it needs a comparison, such as <=, >= or ==.")

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> tuple[Term, bool]:
        is_order = isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        if not (is_order or isinstance(sign, ast.Eq | ast.NotEq)):
            raise SyntaxError
        a, b = self._side(left, right, is_order), self._side(right, left, is_order)
        a, b = (b, a) if isinstance(sign, ast.Gt | ast.GtE) else (a, b)
        if isinstance(sign, ast.NotEq):
            return lambda x: 1.0 * (a(x) == b(x)), False
        margin = 1e-9 * isinstance(sign, ast.Lt | ast.Gt)
        return lambda x: (own := a(x)) - b(x) + margin * (1 + np.abs(own)), not is_order

    def _side(self, node: ast.expr, other: ast.expr, is_order: bool) -> Term:
        """A level or a date is read as the column that it is compared with reads it."""
        match node, other:
            case ast.Constant(value), ast.Name() if (j := self._column(other)) < len(self.axes):
                cell = self.axes[j].cell(value)
                return lambda x: cell
            case ast.Name(), ast.Constant() if not is_order:
                j = self._column(node)
                return lambda x: x[:, j]
        return self._term(node)

    def _term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int() | float() as value):
                number = np.float64(value)
                return lambda x: number
            case ast.Name():
                if (j := self._column(node)) < len(self.axes) and not self.axes[j].is_numeric:
                    raise ValueError(
                        f"{self.names[j]!r} is a category: compare it with a quoted level, by == "
                        "or !=."
                    )
                return lambda x: x[:, j]
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], [self._term(left), self._term(right)])
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return _applied(_OPERATORS[type(unary)], [self._term(operand)])
            case ast.Call(ast.Name(name), [_, *more] as terms, []) if name in _FUNCTIONS:
                if bool(more) == (_FUNCTIONS[name].nin == 2):
                    return _applied(_FUNCTIONS[name], list(map(self._term, terms)))
        raise SyntaxError


def _applied(function: Any, terms: list[Term]) -> Term:
    if function.nin == 1:
        return lambda x: function(terms[0](x))
    return lambda x: reduce(function, (term(x) for term in terms))
