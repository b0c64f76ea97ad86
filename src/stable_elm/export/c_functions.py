"""A recording printed as C99 functions of one row. Elementwise steps share their reader's loop."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.ops import ELEMENTWISE
from stable_elm._numerics.recording import Node, steps_to

_PER_LINE = 8
_MOST_UNROLLED = 6  # sums, which then stay in registers
# {real} is the type, {f} its suffix, and {prefix} the prefix of the file's names.
_EXPRESSIONS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "remainder": "{prefix}remainder({0}, {1})",
    "maximum": "{prefix}maximum({0}, {1})",
    "minimum": "{prefix}minimum({0}, {1})",
    "greater": "({real})({0} > {1})",
    "equal": "({real})({0} == {1})",
    "isnan": "({real})(isnan({0}) != 0)",
    "where": "({0} != 0 ? {1} : {2})",
    "abs": "fabs{f}({0})",
    "sqrt": "sqrt{f}({0})",
    "exp": "exp{f}({0})",
    "log": "log{f}({0})",
    "sin": "sin{f}({0})",
    "cos": "cos{f}({0})",
    "arcsinh": "asinh{f}({0})",
    "logistic": "{prefix}logistic({0}, {1})",
}
_HELPERS = {
    "remainder": "({real} a, {real} b) {{ return fmod{f}(fmod{f}(a, b) + b, b); }}",
    "maximum": "({real} a, {real} b) {{ return a > b ? a : b; }}",
    "minimum": "({real} a, {real} b) {{ return a < b ? a : b; }}",
    "logistic": "({real} z, {real} top) {{ return top / (1 + exp{f}(z > 80 ? 80 : z)); }}",
    "row_smallest": """(const {real} *v, long n, long rank)
{{
    for (long i = 0; i < n; i++) {{
        long below = 0, equal = 0;
        for (long j = 0; j < n; j++) {{
            below += v[j] < v[i];
            equal += v[j] == v[i];
        }}
        if (below <= rank && rank < below + equal) return v[i];
    }}
    return ({real})NAN;
}}""",
}


class CFile:
    """The constants and helpers that the functions of one file share."""

    def __init__(self, prefix: str, dtype: str) -> None:
        self.prefix, self.dtype = prefix, np.dtype(dtype)
        self.real, self._suffix = ("float", "f") if dtype == "float32" else ("double", "")
        self.constant_bytes = self.stack_bytes = 0
        self._tables: dict[tuple[int, bool], tuple[str, Array]] = {}
        self._definitions: dict[str, str] = {}

    def filled(self, template: str, *operands: str) -> str:
        return template.format(*operands, real=self.real, f=self._suffix, prefix=f"{self.prefix}_")

    def use_helper(self, name: str) -> None:
        if name in _HELPERS:
            self._definitions[name] = self.filled(
                f"static {{real}} {{prefix}}{name}{_HELPERS[name]}"
            )

    def literals(self, values: Array) -> list[str]:
        with np.errstate(over="ignore"):
            values = values.astype(self.dtype)
        texts = list(map("{:.8e}f".format if self._suffix else repr, values.tolist()))
        for position in np.flatnonzero(np.isinf(values)):
            texts[position] = f"{'-' if values[position] < 0 else ''}({self.real})INFINITY"
        return texts

    def table(self, array: Array, is_triangle: bool = False) -> str:
        """The name of a constant. A matrix is laid out row by row."""
        if (key := (id(array), is_triangle)) not in self._tables:
            self._tables[key] = (name := f"{self.prefix}_c{len(self._tables)}"), array
            values = array[np.triu_indices(len(array))] if is_triangle else array.ravel()
            values = values if len(values) else np.zeros(1, values.dtype)  # C has no empty array
            if values.dtype.kind == "f":
                kind, size, texts = self.real, self.dtype.itemsize, self.literals(values)
            else:
                kind, size = ("unsigned short", 2) if values.max() < 2**16 else ("long", 8)
                texts = list(map(str, values.tolist()))
            lines = ",\n    ".join(", ".join(texts[span]) for span in slices(len(texts), _PER_LINE))
            self._definitions[name] = (
                f"static const {kind} {name}[{len(texts)}] = {{\n    {lines}\n}};"
            )
            self.constant_bytes += size * len(texts)
        return self._tables[key][0]

    def function(self, signature: str, output: Node, ending: str = "") -> None:
        """It reads ``x`` and writes ``out``, unless ``ending`` takes the one column as {0}."""
        body = _Body(self, output)
        lines = list(body.lines())
        if ending:
            lines.append(ending.format(body.element(output, "0")))
        elif output.name != "join":  # whose parts are written there directly
            lines.append(f"{_loop('i', output.width)} out[i] = {body.element(output, 'i')};")
        self.stack_bytes = max(self.stack_bytes, body.n_held * self.dtype.itemsize)
        self.add(signature, "\n".join([signature, "{", *(f"    {line}" for line in lines), "}"]))

    def function_of(self, name: str, inputs: list[Node], output: Node) -> None:
        """A private one, with an argument for each input."""
        arguments = "".join(f"const {{real}} *{node.operands[0]}, " for node in inputs)
        signature = self.filled(f"static inline void {{prefix}}{name}({arguments}{{real}} *out)")
        self.function(signature, output)
        unused = ", ".join(f"(void){node.operands[0]}" for node in inputs)
        self.add(signature, self._definitions[signature].replace("{\n", f"{{\n    {unused};\n", 1))

    def add(self, name: str, definition: str) -> None:
        self._definitions[name] = definition

    def text(self) -> str:
        return "\n\n".join(self._definitions.values()) + "\n"


def _loop(index: str, stop: int, start: str = "0") -> str:
    return f"for (long {index} = {start}; {index} < {stop}; {index}++)"


class _Body:
    def __init__(self, source: CFile, output: Node) -> None:
        self._source, self._steps = source, steps_to([output])
        readers = Counter(source for step in self._steps for source in step.sources)
        rereading = ("columns", "times_transposed")
        at_random = {source for s in self._steps if s.name in rereading for source in s.sources}
        self._joined_output = output if output.name == "join" else None
        self._held = {
            step
            for step in self._steps
            if (step in at_random and step.name != "columns")
            or step.name not in (*ELEMENTWISE, "columns")
            or (step.name != "columns" and (readers[step] > 1 or step.width == 1))
        }
        self.n_held = sum(step.width for step in self._held if step.name != "input")

    def _name(self, node: Node) -> str:
        if node.name == "input":
            return node.operands[0]
        return "out" if node is self._joined_output else f"v{node.number}"

    def element(self, value: Any, index: str) -> str:
        """One column of a node or a constant."""
        if not isinstance(value, Node):
            if not value.size or (value != value.flat[0]).any():
                return f"{self._source.table(value)}[{index}]"
            (literal,) = self._source.literals(value.ravel()[:1])
            return f"({literal})" if literal.startswith("-") else literal
        index = "0" if value.width == 1 else index
        if value in self._held:
            return f"{self._name(value)}[{index}]"
        return self._expression(value, index)

    def _expression(self, node: Node, index: str) -> str:
        if node.name == "columns":
            whole, positions = node.operands
            if node.width == 1 or (np.diff(positions) == 1).all():
                return self.element(whole, f"{positions[0]} + {index}" if positions[0] else index)
            if whole.width == 1:
                return self.element(whole, "0")
            return self.element(whole, f"{self._source.table(positions)}[{index}]")
        self._source.use_helper(node.name)
        operands = (self.element(operand, index) for operand in node.operands)
        return self._source.filled(_EXPRESSIONS[node.name], *operands)

    def lines(self) -> Iterator[str]:
        for step in self._steps:
            if step in self._held and step.name != "input":
                start = " = {0}" * (step.name in ("matmul", "times_upper", "row_sums"))
                if step is not self._joined_output:
                    yield f"{self._source.real} {self._name(step)}[{step.width or 1}]{start};"
                yield from self._statements(step, self._name(step))

    def _statements(self, step: Node, name: str) -> Iterator[str]:
        first, source, width = step.operands[0], self._source, step.width
        match step.name:
            case "matmul" | "times_upper":
                is_triangle = step.name == "times_upper"
                table = source.table(step.operands[1], is_triangle)
                start = f"i * {width} - i * (i + 1) / 2" if is_triangle else f"i * {width}"
                yield f"{_loop('i', first.width)} {{"
                yield f"    const {source.real} a = {self.element(first, 'i')};"
                yield f"    const {source.real} *row = {table} + ({start});"
                if is_triangle or not 0 < width <= _MOST_UNROLLED:
                    for_each = _loop("j", width, "i" if is_triangle else "0")
                    yield f"    {for_each} {name}[j] += a * row[j];"
                else:
                    yield from (f"    {name}[{j}] += a * row[{j}];" for j in range(width))
                yield "}"
            case "times_transposed":
                a, b, n = step.operands
                n_rows, n_columns = a.shape[-1] // n, b.shape[-1] // n
                terms = " + ".join(
                    f"{self.element(a, f'i * {n} + {c}')} * {self.element(b, f'j * {n} + {c}')}"
                    for c in range(n)
                )
                yield f"{_loop('i', n_rows)} {_loop('j', n_columns)}"
                yield f"    {name}[i * {n_columns} + j] = {terms};"
            case "row_sums":
                group = f"i / {first.width // width}" if width > 1 else "0"
                yield f"{_loop('i', first.width)} {name}[{group}] += {self.element(first, 'i')};"
            case "row_max":
                source.use_helper("maximum")
                larger = source.filled(
                    _EXPRESSIONS["maximum"], f"{name}[0]", self.element(first, "i")
                )
                yield f"{name}[0] = -({source.real})INFINITY;"
                yield f"{_loop('i', first.width)} {name}[0] = {larger};"
            case "row_smallest":
                source.use_helper(step.name)
                yield f"{source.real} {name}_row[{first.width}];"
                yield f"{_loop('i', first.width)} {name}_row[i] = {self.element(first, 'i')};"
                arguments = f"{name}_row, {first.width}, {step.operands[1]}"
                yield f"{name}[0] = {source.prefix}_row_smallest({arguments});"
            case "join":
                offset = 0
                for part in step.operands:
                    value = self.element(part, "i")
                    yield f"{_loop('i', part.width)} {name}[{offset} + i] = {value};"
                    offset += part.width
            case _ if width == 1:
                yield f"{name}[0] = {self._expression(step, '0')};"
            case _:
                yield f"{_loop('i', width)} {name}[i] = {self._expression(step, 'i')};"
