"""A program as loops over a block's columns, compiled by LLVM.

One pass through a long program is a chain in which each operation waits for the last. So it is cut
into short stages, each of which runs over a tile of columns, and the processor overlaps the passes.
That also keeps the time to compile proportional to the length.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from models.kernels.backend.functions import lowered
from models.kernels.backend.instructions import Assembler
from models.kernels.block import Kernel
from models.kernels.graph import BOOLEAN, Cell, Node, in_order
from models.kernels.program import Program
from tasks.settings import Array


class Shape(NamedTuple):
    lanes: int  # columns in a vector
    vectors: int  # in a tile
    stage: int  # operations


SCALAR, VECTOR = Shape(1, 1, 300), Shape(8, 8, 60)

_KERNEL = "i64 (double*, double*, i64, i64)*"
# The last vector overlaps the one before it. A tile with a deferred column goes to `fallback`.
_FUNCTION = """
define i64 @{name}(double* %data, double* %block, i64 %width, i64 %n) {{
start:
  %scratch = alloca [{vectors} x {D}], i64 {slots}, align 64
  %last = sub i64 %n, {lanes}
  %few = icmp slt i64 %last, 0
  br i1 %few, label %too_few, label %tile
too_few:
  {too_few}
tile:
  %first = phi i64 [0, %start], [%following, %next]
  %following = add i64 %first, {tile}
  %more = icmp slt i64 %following, %n
  %end = select i1 %more, i64 %following, i64 %n
  {stages}
  br i1 {deferred}, label %defer, label %next, !prof !0
defer:
  %fits = icmp slt i64 %first, %last
  %from = select i1 %fits, i64 %first, i64 %last
  %columns = getelementptr double, double* %block, i64 %from
  %count = sub i64 %end, %from
  %slot = bitcast double* %data to {kernel}*
  %python = load {kernel}, {kernel}* %slot
  %failure = call i64 {fallback}(double* %data, double* %columns, i64 %width, i64 %count)
  %failed = icmp ne i64 %failure, 0
  br i1 %failed, label %fail, label %next
fail:
  ret i64 %failure
next:
  br i1 %more, label %tile, label %finished
finished:
  ret i64 0
}}
"""
_ONE_BY_ONE = """%each = tail call i64 @scalar(double* %data, double* %block, i64 %width, i64 %n)
  ret i64 %each"""
_INPUTS = "row", "constant", "parameter"  # which each stage reads for itself


class Loops(Assembler):
    def __init__(self, shape: Shape, constants: int) -> None:
        super().__init__(shape.lanes, constants)
        self.shape, self.label = shape, "tile"
        self.slots: dict[Node, int] = {}  # in the scratch memory, of what later stages need
        self.free: list[int] = []
        self.room = 0
        self.vector = ""  # which of the tile's is in hand

    def function(self, deferred: Cell, results: dict[int, Cell]) -> str:
        ends = [*results.values(), deferred]
        nodes = [node for node in in_order(ends) if node.name not in _INPUTS]
        size = -(-len(nodes) // (round(len(nodes) / self.shape.stage) or 1)) or 1
        stages = [nodes[first : first + size] for first in range(0, len(nodes) or 1, size)]
        last_use = {o: k for k, stage in enumerate(stages) for node in stage for o in node.operands}
        waiting, defers = dict(results), "false"
        for k, stage in enumerate(stages):
            mask = self.open_stage(k)
            for node in stage:
                self.fetch(*node.operands)
                self.names[node] = self.value(node)
                if last_use.get(node, k) > k:
                    self.keep(node)
            for row, cell in list(waiting.items()):
                if cell in self.names or k == len(stages) - 1:
                    self.fetch(waiting.pop(row))
                    self.lines.append(
                        f"store {self.D} {self.number(cell)}, {self.address(row)}, align 8"
                    )
            if type(deferred) is Node and deferred in stage:
                defers = self.emit(f"or i1 {mask}, {self.any(self.boolean(deferred))}")
                self.close_stage(k, defers)
            else:
                self.close_stage(k, "false")
            self.free += [self.slots.pop(n) for n in list(self.slots) if last_use[n] == k]
        scalar = self.lanes == 1
        return _FUNCTION.format(
            name="scalar" if scalar else "kernel", fallback="%python" if scalar else "@scalar",
            too_few="ret i64 0" if scalar else _ONE_BY_ONE, kernel=_KERNEL, D=self.D,
            slots=self.room, vectors=self.shape.vectors, lanes=self.lanes,
            tile=self.lanes * self.shape.vectors, stages="\n  ".join(self.lines), deferred=defers,
        )  # fmt: skip

    def open_stage(self, k: int) -> str:
        """Gives whether a vector so far was deferred."""
        before, self.names = self.label, {}
        self.lines.append(f"br label %stage{k}")
        self.begin(f"stage{k}")
        self.vector = self.emit(f"phi i64 [0, %{before}], [%vector{k}, %close{k}]")
        deferred = self.emit(f"phi i1 [false, %{before}], [%deferred{k}, %close{k}]")
        column = self.emit(f"add i64 %first, {self.emit(f'mul i64 {self.vector}, {self.lanes}')}")
        self.lines.append(f"%next{k} = add i64 {column}, {self.lanes}")
        inside = self.emit(f"icmp slt i64 {column}, %last")
        column = self.emit(f"select i1 {inside}, i64 {column}, i64 %last")
        self.columns = self.emit(f"getelementptr double, double* %block, i64 {column}")
        return deferred

    def close_stage(self, k: int, deferred: str) -> None:
        self.lines.append(f"br label %close{k}")
        self.begin(f"close{k}")
        self.lines += [
            f"%vector{k} = add i64 {self.vector}, 1",
            f"%deferred{k} = or i1 {deferred}, 0",
        ]
        again = self.emit(f"icmp slt i64 %next{k}, %end")
        self.lines.append(f"br i1 {again}, label %stage{k}, label %done{k}")
        self.begin(f"done{k}")

    def slot(self, node: Node) -> str:
        room = f"[{self.shape.vectors} x {self.D}]"
        place = f"i64 {self.slots[node]}, i64 {self.vector}"
        return f"{self.D}* " + self.emit(f"getelementptr {room}, {room}* %scratch, {place}")

    def keep(self, node: Node) -> None:
        self.slots[node] = self.free.pop() if self.free else self.room
        self.room = max(self.room, self.slots[node] + 1)
        self.lines.append(f"store {self.D} {self.number(node)}, {self.slot(node)}")

    def fetch(self, *cells: Cell) -> None:
        for cell in cells:
            if type(cell) is not Node or cell in self.names:
                continue
            if cell.name in _INPUTS:
                self.names[cell] = self.value(cell)
                continue
            kept = self.emit(f"load {self.D}, {self.slot(cell)}")
            truth = f"fcmp une {self.D} {kept}, zeroinitializer"
            self.names[cell] = self.emit(truth) if cell.name in BOOLEAN else kept


class MachineCode(NamedTuple):
    address: int
    engine: Any  # which owns the memory

    def kernel(self, data: Array, parameters: Array, fallback: int = 0) -> Kernel:
        """The code of a program, with that program's numbers."""
        memory = np.concatenate([parameters[::-1], np.array([fallback]).view(float), data])
        start = memory.ctypes.data + memory.itemsize * len(parameters)
        return Kernel(self.address, start, (self, memory), compiled=True, parameters=parameters)


@lru_cache(maxsize=512)
@global_compiler_lock  # whose time the harness leaves out of a decision's
def machine_code(program: Program, rows: tuple[int, ...]) -> MachineCode:
    """A kernel that writes the program's results to these rows of a block.

    The program has one result more, its first: whether to defer the column to another kernel. The
    kernel's data is that one's address, and then the program's data. Its parameters lie just
    before that, last to first.
    """
    functions, declarations = [], {'!0 = !{!"branch_weights", i32 1, i32 10000}'}
    for shape in SCALAR, VECTOR:
        deferred, *results = lowered(program, vector=shape is VECTOR)
        loops = Loops(shape, program.constants)
        functions.append(loops.function(deferred, dict(zip(rows, results, strict=True))))
        declarations |= loops.declarations
    return assembled("\n".join([*functions, *sorted(declarations)]), "kernel")


def assembled(text: str, name: str, optimise: bool = False) -> MachineCode:
    """The function of this name, for this very processor."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    module = binding.parse_assembly(text)
    if optimise:
        module.data_layout = str(machine.target_data)
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
        builder.getModulePassManager().run(module, builder)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return MachineCode(engine.get_function_address(name), engine)
