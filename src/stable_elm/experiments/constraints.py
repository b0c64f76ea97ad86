"""Constraints, read from text into arithmetic on columns. The text is never run."""

import ast
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import chain, pairwise, product
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing, suggestion
from stable_elm.experiments.axes import Axis

Formula = Callable[[Array], Any]  # of [cells | predictions]

_LONGEST, _MOST_ALTERNATIVES = 2000, 32
_DAY = 86_400.0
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
    f"functions are {', '.join(_FUNCTIONS)} and count."
)


@dataclass(frozen=True)
class Condition:
    """It holds where ``gap`` is at most 0: for an equality is 0, and if strict is below."""

    text: str
    gap: Formula
    is_equality: bool
    is_strict: bool
    used: frozenset[int]
    uses_predictions: bool
    counted: frozenset[int] = frozenset()  # the columns that it counts, as in (a > 0) + (b > 0)

    def holds(self, columns: Array) -> Array:
        """Exactly, for each row."""
        with np.errstate(all="ignore"):
            gaps = self.gap(columns)
        return gaps == 0 if self.is_equality else gaps < 0 if self.is_strict else gaps <= 0


@dataclass(frozen=True)
class Expression:
    text: str
    term: Formula
    used: frozenset[int]
    column: int | None  # if it is just that

    @classmethod
    def of_column(cls, text: str, j: int) -> Self:
        return cls(text, lambda x: x[..., j], frozenset({j}), j)

    def __call__(self, columns: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.term(columns)
        if not np.isfinite(values).all():
            raise ValueError(f"The goal {self.text!r} is undefined for some of the allowed inputs.")
        return values


def alternatives_of(texts: Any, axes: list[Axis], targets: Sequence[str]) -> list[list[Condition]]:
    """The constraints hold wherever all the conditions of one of these do."""
    by_text = []
    for text in [texts] if isinstance(texts, str) or callable(texts) else texts or ():
        with _reading("constraint", text, axes, targets) as (reader, node):
            options, used = reader.test(node), frozenset(reader.used)
        by_text.append(
            [
                [
                    Condition(text, *part, used, max(used) >= len(axes), frozenset(reader.counted))
                    for part in own
                ]
                for own in options
            ]
        )
    return _all_of(by_text)


def any_holds(alternatives: list[list[Condition]], columns: Array) -> Array:
    return np.any([np.all([c.holds(columns) for c in own], axis=0) for own in alternatives], axis=0)


def _all_of(parts: list[list[list[Any]]]) -> list[list[Any]]:
    if math.prod(map(len, parts)) > _MOST_ALTERNATIVES:
        raise ValueError(f"The uses of 'or' give over {_MOST_ALTERNATIVES} alternatives.")
    return [list(chain(*choice)) for choice in product(*parts)]


def expression_of(text: Any, axes: list[Axis], targets: Sequence[str]) -> Expression:
    if text in targets:
        return Expression.of_column(text, len(axes) + targets.index(text))
    with _reading("goal", text, axes, targets) as (reader, node):
        term = reader._term(node)
    column = min(reader.used) if isinstance(node, ast.Name) else None
    return Expression(text, term, frozenset(reader.used), column)


def names_in(text: str, names: Sequence[str]) -> list[str]:
    """Those that a constraint or a goal mentions."""
    (reader := _Reader([], list(names))).plain(text)
    return [text] if text in names else [names[j] for j in sorted(set(reader._symbols.values()))]


def sum_condition(axes: list[Axis], parts: tuple[int, ...], total: float) -> Condition:
    text = f"{' + '.join(axes[j].code.name for j in parts)} == {total:g} (as in every run)"
    return Condition(
        text, lambda x: x[:, parts].sum(1) - total, True, False, frozenset(parts), False
    )


@contextmanager
def _reading(
    role: str, text: Any, axes: list[Axis], targets: Sequence[str]
) -> Iterator[tuple["_Reader", ast.expr]]:
    if not isinstance(text, str):
        raise ValueError(f"A {role} must be text, such as 'a + b <= 10'; got {text!r}.")
    if len(text) > _LONGEST:
        raise ValueError(f"A {role} may have {_LONGEST:,} characters; got {len(text):,}.")
    reader = _Reader(axes, [*(axis.code.name for axis in axes), *targets])
    try:
        yield reader, ast.parse(reader.plain(text), mode="eval").body
        if not reader.used:
            raise ValueError("it names no column.")
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise ValueError(f"Cannot read the {role} {text!r}. {_SYNTAX}") from None
    except ValueError as error:
        raise ValueError(f"Cannot use the {role} {text!r}: {error}") from None


class _Reader:
    def __init__(self, axes: list[Axis], names: list[str]) -> None:
        self.axes, self.names, self.used = axes, names, set[int]()
        self.counted = set[int]()
        self._symbols: dict[str, int] = {}
        self._has_dates = any(axis.code.kind == "date" for axis in axes)

    def plain(self, text: str) -> str:
        """In Python's syntax. A name may hold any character, and backticks mark one off."""
        words = [name for name in self.names if re.search(r"[^\W\d]", name)]
        names = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
        pattern = (
            rf"""`(?P<marked>[^`]*)`|(?<![\w.])(?P<bare>{names})(?![\w(])|"[^"]*"|'[^']*'"""
            r"|[<>=!]=|[\^=≤≥−×]" + r"|(?P<date>\b\d{4}-\d\d-\d\d\b)" * self._has_dates
        )

        def respelled(match: re.Match[str]) -> str:
            if match.groupdict().get("date"):
                return repr(match[0])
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

    def test(self, node: ast.expr) -> list[list[tuple[Formula, bool, bool]]]:
        """Alternatives, each of gaps that must all close: whether exactly, and whether strictly."""
        match node:
            case ast.BoolOp(ast.And(), parts):
                return _all_of(list(map(self.test, parts)))
            case ast.BoolOp(ast.Or(), parts):
                return [option for part in parts for option in self.test(part)]
            case ast.Compare(first, signs, others):
                pairs = zip(signs, pairwise([first, *others]), strict=True)
                return [[self._comparison(sign, *sides) for sign, sides in pairs]]
        self._term(node)
        raise ValueError("it needs a comparison, such as <=, >= or ==.")

    def _comparison(
        self, sign: ast.cmpop, left: ast.expr, right: ast.expr
    ) -> tuple[Formula, bool, bool]:
        is_order = isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        if not (is_order or isinstance(sign, ast.Eq | ast.NotEq)):
            raise SyntaxError
        a, b = self._side(left, right, is_order), self._side(right, left, is_order)
        a, b = (b, a) if isinstance(sign, ast.Gt | ast.GtE) else (a, b)
        if isinstance(sign, ast.NotEq):
            return lambda x: 1.0 * (a(x) == b(x)), False, False
        return lambda x: a(x) - b(x), not is_order, isinstance(sign, ast.Lt | ast.Gt)

    def _side(self, node: ast.expr, other: ast.expr, is_order: bool) -> Formula:
        """A level or a date is read as the column that it is compared with reads it."""
        match node, other:
            case ast.Constant(value), ast.Name() if (j := self._column(other)) < len(self.axes):
                cell = self.axes[j].cell(value) / self._unit(j)
                return lambda x: cell
            case ast.BinOp(), ast.Name() if self._is_date(other) and not _names_any(node):
                raise ValueError("write a date as '2024-01-31'.")
            case ast.Name(), ast.Constant() if not is_order:
                return self._cells(self._column(node))
        return self._term(node)

    def _unit(self, j: int) -> float:
        """A date counts in days, so that a difference of two does."""
        return _DAY if j < len(self.axes) and self.axes[j].code.kind == "date" else 1.0

    def _cells(self, j: int) -> Formula:
        unit = self._unit(j)
        return lambda x: x[..., j] / unit

    def _count(self, test: ast.expr) -> Formula:
        """1 where a comparison holds, and else 0."""
        options = [
            [Condition("", *gap, frozenset(), False) for gap in own] for own in self.test(test)
        ]
        names = (node for node in ast.walk(test) if isinstance(node, ast.Name))
        self.counted.update(
            self._column(name) for name in names if name.id not in (*_FUNCTIONS, "count")
        )
        return lambda x: 1.0 * any_holds(options, x)

    def _is_date(self, node: ast.Name) -> bool:
        return (j := self._column(node)) < len(self.axes) and self.axes[j].code.kind == "date"

    def _term(self, node: ast.expr) -> Formula:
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
                return self._cells(j)
            case ast.Compare() | ast.BoolOp():
                return self._count(node)
            case ast.Call(ast.Name("count"), [_, *_] as terms, []):
                tests = (
                    term
                    if isinstance(term, ast.Compare | ast.BoolOp)
                    else ast.Compare(term, [ast.NotEq()], [ast.Constant(0)])
                    for term in terms
                )
                return _applied(np.add, [*map(self._count, tests), lambda x: 0.0])
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _applied(_OPERATORS[type(sign)], [self._term(left), self._term(right)])
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return _applied(_OPERATORS[type(unary)], [self._term(operand)])
            case ast.Call(ast.Name(name), [_, *more] as terms, []) if name in _FUNCTIONS:
                if bool(more) == (_FUNCTIONS[name].nin == 2):
                    return _applied(_FUNCTIONS[name], list(map(self._term, terms)))
        raise SyntaxError


def _names_any(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _applied(function: Any, terms: list[Formula]) -> Formula:
    if function.nin == 1:
        return lambda x: function(terms[0](x))
    return lambda x: reduce(function, (term(x) for term in terms))
