"""A recording printed as an ONNX graph, in float64."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, checker, helper, numpy_helper

from stable_elm._numerics.recording import Node, steps_to

_OPSET, _ML_OPSET, _IR_VERSION = 17, 3, 8
_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div"},
    **{"maximum": "Max", "minimum": "Min", "matmul": "MatMul", "times_upper": "MatMul"},
    **{"abs": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin"},
    **{"table": "Identity", "transpose": "Transpose"},
}


class Graph:
    """Its values are their names, as strings."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: dict[int, tuple[Any, TensorProto]] = {}  # kept alive, since keyed by id
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._inputs.append(_declared(name, dtype, [width]))
        return name

    def output(self, name: str, value: str, dtype: Any, columns: list[int]) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name], name))
        self._outputs.append(_declared(name, dtype, columns))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Operands that are not values become constants; Python floats are float64."""
        names = [
            operand if isinstance(operand, str) else self._constant(operand) for operand in operands
        ]
        result = f"v{len(self._nodes)}"
        results = [result, f"{result}_positions"] if operator == "TopK" else [result]
        self._nodes.append(helper.make_node(operator, names, results, result, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        if id(value) not in self._constants:
            tensor = numpy_helper.from_array(np.asarray(value), f"c{len(self._constants)}")
            self._constants[id(value)] = value, tensor
        return self._constants[id(value)][1].name

    def columns(self, value: str, positions: Any) -> str:
        return self.node("Gather", value, np.asarray(positions, dtype=np.int64), axis=1)

    def as_number(self, value: str) -> str:
        return self.node("Cast", value, to=TensorProto.DOUBLE)

    def as_truth(self, value: Any) -> str:
        return self.node("Cast", value, to=TensorProto.BOOL)

    def print(self, outputs: list[Node], cells: str) -> dict[Node, str]:
        values: dict[Node, str] = {}
        for step in steps_to(outputs):
            operands = [
                values[operand] if isinstance(operand, Node) else operand
                for operand in step.operands
            ]
            values[step] = cells if step.name == "input" else self._operation(step, *operands)
        return values

    def _operation(self, step: Node, first: Any, *others: Any) -> str:
        """onnxruntime has some operators in float32 only, so those are spelt out."""
        node = self.node
        match step.name:
            case "greater" | "equal":
                return self.as_number(node(step.name.title(), first, *others))
            case "isnan":
                return self.as_number(node("Not", node("Equal", first, first)))
            case "where":
                return node("Where", self.as_truth(first), *others)
            case "remainder":
                signed = node("Mod", first, *others, fmod=1)
                return node("Mod", node("Add", signed, *others), *others, fmod=1)
            case "cos":
                return node("Sin", node("Add", first, np.pi / 2))
            case "arcsinh":
                root = node("Sqrt", node("Add", node("Mul", first, first), 1.0))
                size = node("Log", node("Add", node("Abs", first), root))
                return node("Mul", size, node("Sign", first))
            case "logistic":
                return node(
                    "Div", *others, node("Add", node("Exp", node("Min", first, 700.0)), 1.0)
                )
            case "columns":
                return self.columns(first, *others)
            case "join":
                return node("Concat", first, *others, axis=1)
            case "row_sums":
                shape = np.array([0, step.width, step.operands[0].width // step.width], np.int64)
                return node(
                    "ReduceSum", node("Reshape", first, shape), np.array([2], np.int64), keepdims=0
                )
            case "row_max":
                return node("ReduceMax", first, axes=[1])
            case "row_smallest":
                least = node("TopK", first, np.array([others[0] + 1], np.int64), axis=1, largest=0)
                return self.columns(least, others)
        return node(_OPERATORS[step.name], first, *others)

    def model(self, metadata: dict[str, str]) -> ModelProto:
        constants = [tensor for _, tensor in self._constants.values()]
        graph = helper.make_graph(self._nodes, "stable_elm", self._inputs, self._outputs, constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="stable-elm"
        )
        helper.set_model_props(model, metadata)
        checker.check_model(model)
        return model


def _declared(name: str, dtype: Any, columns: list[int]) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, ["rows", *columns])
