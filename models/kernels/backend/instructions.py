"""Each operation of a graph in LLVM's assembly language, on one lane or on several.

No instruction has a fast-math flag, so each rounds as IEEE 754 says.
"""

import struct
from collections.abc import Sequence
from typing import Any

from models.kernels.graph import BOOLEAN, Cell, Node

# {D}, {B} and {I} are the types of a double, a boolean and an integer in every lane.
INSTRUCTIONS = {
    "add": "fadd {D} {0}, {1}",
    "subtract": "fsub {D} {0}, {1}",
    "multiply": "fmul {D} {0}, {1}",
    "divide": "fdiv {D} {0}, {1}",
    "negative": "fneg {D} {0}",
    "less": "fcmp olt {D} {0}, {1}",
    "less_equal": "fcmp ole {D} {0}, {1}",
    "equal": "fcmp oeq {D} {0}, {1}",
    "not_equal": "fcmp une {D} {0}, {1}",
    "iszero": "fcmp oeq {D} {0}, zeroinitializer",
    "isnan": "fcmp uno {D} {0}, {0}",
    "logical_and": "and {B} {0}, {1}",
    "logical_or": "or {B} {0}, {1}",
    "where": "select {B} {0}, {D} {1}, {D} {2}",
}
INTRINSICS = {"absolute": "fabs"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")
}


class Assembler:
    """The text of one function, which has `%data`, `%width`, and the columns in hand."""

    def __init__(self, lanes: int, constants: int) -> None:
        self.lanes, self.constants = lanes, constants
        self.D, self.B, self.I, self.F = (
            f"<{lanes} x {kind}>" if lanes > 1 else kind
            for kind in ("double", "i1", "i64", "float")
        )
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.names: dict[Node, str] = {}
        self.label = self.columns = ""  # the basic block in hand, and its first column's address

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def emit(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def literal(self, kind: str, text: Any) -> str:
        return f"<{', '.join([f'{kind} {text}'] * self.lanes)}>" if self.lanes > 1 else str(text)

    def number(self, cell: Cell) -> str:
        if type(cell) is not Node:
            return self.literal("double", "0x" + struct.pack(">d", cell).hex())
        if cell.name in BOOLEAN:
            one, zero = self.number(1.0), self.number(0.0)
            return self.emit(f"select {self.B} {self.names[cell]}, {self.D} {one}, {self.D} {zero}")
        return self.names[cell]

    def boolean(self, cell: Cell) -> str:
        if type(cell) is Node and cell.name in BOOLEAN:
            return self.names[cell]
        return self.emit(f"fcmp une {self.D} {self.number(cell)}, zeroinitializer")

    def bits(self, cell: Cell) -> str:
        return self.emit(f"bitcast {self.D} {self.number(cell)} to {self.I}")

    def any(self, mask: str) -> str:
        packed = self.emit(f"bitcast {self.B} {mask} to i{self.lanes}")
        return self.emit(f"icmp ne i{self.lanes} {packed}, 0")

    def address(self, row: int) -> str:
        offset = self.emit(f"mul i64 %width, {row}")
        cell = self.emit(f"getelementptr double, double* {self.columns}, i64 {offset}")
        return f"{self.D}* " + self.emit(f"bitcast double* {cell} to {self.D}*")

    def datum(self, index: int | str) -> str:
        cell = self.emit(f"getelementptr double, double* %data, i64 {index}")
        return self.emit(f"load double, double* {cell}")

    def value(self, node: Node) -> str:
        name, operands, D, I = node.name, node.operands, self.D, self.I  # noqa: E741
        if name in INSTRUCTIONS:
            booleans = {"where": 1, "logical_and": 2, "logical_or": 2}.get(name, 0)
            texts = [
                *map(self.boolean, operands[:booleans]),
                *map(self.number, operands[booleans:]),
            ]
            return self.emit(INSTRUCTIONS[name].format(*texts, D=D, B=self.B))
        if name in INTRINSICS:
            return self.intrinsic(INTRINSICS[name], *map(self.number, operands))
        match name, *operands:
            case ("row",):
                return self.emit(f"load {D}, {self.address(node.detail)}, align 8")
            case ("constant",):
                return self.broadcast(self.datum(1 + node.detail))
            case ("parameter",):
                return self.broadcast(self.datum(-1 - node.detail))
            case "look_up_parameter", index:
                return self.by_lane(self.look_up_parameter, index)
            case "look_up", index:
                return self.by_lane(self.look_up, index)
            case "logical_not", a:
                return self.emit(f"xor {self.B} {self.boolean(a)}, {self.literal('i1', 'true')}")
            case "isinf", a:
                size = self.intrinsic("fabs", self.number(a))
                return self.emit(f"fcmp oeq {D} {size}, {self.number(float('inf'))}")
            case "signbit", a:
                return self.emit(f"icmp slt {I} {self.bits(a)}, zeroinitializer")
            case "shift", a:
                moved = self.emit(f"shl {I} {self.bits(a)}, {self.literal('i64', node.detail)}")
                return self.emit(f"bitcast {I} {moved} to {D}")
            case "flip_sign", a, b:
                sign = self.emit(f"and {I} {self.bits(b)}, {self.literal('i64', -(2**63))}")
                return self.emit(
                    f"bitcast {I} {self.emit(f'xor {I} {self.bits(a)}, {sign}')} to {D}"
                )
            case "float32", a:
                single = self.emit(f"fptrunc {D} {self.number(a)} to {self.F}")
                return self.emit(f"fpext {self.F} {single} to {D}")
            case "patch", marked, given, *arguments:
                return self.patch(node.detail, self.boolean(marked), self.number(given), arguments)
        return self.call(name, operands)

    def intrinsic(self, name: str, *arguments: str) -> str:
        function = f"{self.D} @llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f64"
        self.declarations.add(f"declare {function}({', '.join([self.D] * len(arguments))})")
        return self.emit(f"call {function}({', '.join(f'{self.D} {a}' for a in arguments)})")

    def broadcast(self, value: str) -> str:
        if self.lanes == 1:
            return value
        first = self.emit(f"insertelement {self.D} poison, double {value}, i32 0")
        everywhere = f"<{self.lanes} x i32> zeroinitializer"
        return self.emit(f"shufflevector {self.D} {first}, {self.D} poison, {everywhere}")

    def by_lane(self, function: Any, *operands: Cell) -> str:
        result, numbers = "poison", [*map(self.number, operands)]
        if self.lanes == 1:
            return str(function(*numbers))
        for i in range(self.lanes):
            lane = function(*(self.emit(f"extractelement {self.D} {n}, i32 {i}") for n in numbers))
            result = self.emit(f"insertelement {self.D} {result}, double {lane}, i32 {i}")
        return result

    def look_up(self, index: str) -> str:
        whole = self.emit(f"fptosi double {index} to i64")
        return self.datum(self.emit(f"add i64 {whole}, {1 + self.constants}"))

    def look_up_parameter(self, index: str) -> str:
        return self.datum(self.emit(f"sub i64 -1, {self.emit(f'fptosi double {index} to i64')}"))

    def call(self, name: str, operands: Sequence[Cell]) -> str:
        """The C library's function for this one of NumPy's."""
        function = "double @" + name.replace("arc", "a").replace("power", "pow")
        kinds = ", ".join(["double"] * len(operands))
        self.declarations.add(f"declare {function}({kinds}) nobuiltin")
        return self.by_lane(
            lambda *lane: self.emit(f"call {function}(double {', double '.join(lane)})"), *operands
        )

    def patch(self, name: str, marked: str, given: str, operands: Sequence[Cell]) -> str:
        """The given value, but the C library's in the lanes that are marked."""
        needed, before, k = self.any(marked), self.label, len(self.lines)
        self.lines.append(f"br i1 {needed}, label %rare{k}, label %after{k}, !prof !0")
        self.begin(f"rare{k}")
        D, called = self.D, self.call(name, operands)
        mended = self.emit(f"select {self.B} {marked}, {D} {called}, {D} {given}")
        self.lines.append(f"br label %after{k}")
        self.begin(f"after{k}")
        return self.emit(f"phi {D} [{given}, %{before}], [{mended}, %rare{k}]")
