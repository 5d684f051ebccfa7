"""Kernels that take a task's settings as data, so that binding a changed task traces nothing."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from models.kernels import build
from models.kernels.backend.loops import MachineCode, machine_code
from models.kernels.block import Kernel
from models.kernels.build import Signature
from models.kernels.program import Recording
from models.kernels.tracer.paths import Untraceable
from models.kernels.tracer.settings import Read, SettingProxies, parameters_of
from tasks import Task

Function = Callable[..., Any]


class Template(NamedTuple):
    """A traced function, without the values of its parameters."""

    recording: Recording
    reads: list[Read]
    settings: set[str]  # the attributes from which it takes numbers

    @classmethod
    def of(
        cls, task: Task, function: Function, signature: Signature, fixed: Set[str]
    ) -> "Template":
        proxies = SettingProxies(build.package_of(function), task, fixed)
        program, data = build.trace(function, signature, proxies)
        recording = Recording(program, data.tobytes(), proxies.parameters)
        return cls(recording, proxies.reads, proxies.settings)

    @property
    def length(self) -> int:
        names = (operation[0] for operation in self.recording.program.operations)
        return sum(name not in ("constant", "parameter") for name in names)


def most_general(task: Task, function: Function, signature: Signature) -> Template:
    """With parameters for each attribute that can have them.

    The length of a loop cannot, and nor can what would make the kernel several times slower.
    """
    traced = partial(Template.of, task, function, signature)
    plain = traced(set(dir(task)))
    constants = {
        name
        for name in plain.settings - task.settings().keys() - vars(task).keys()
        if not hasattr(getattr(type(task), name, None), "__get__")
    }

    def attempt(fixed: Set[str]) -> Template | None:
        with suppress(Untraceable):
            if (template := traced(fixed)).length <= 4 * plain.length + 300:
                return template
        return None

    if template := attempt(constants):
        return template
    template, fixed = plain, plain.settings
    for name in sorted(fixed - constants):
        if wider := attempt(fixed - {name}):
            template, fixed = wider, fixed - {name}
    return template


class Templates:
    """While it is `in_use`, the kernels for a task come from templates that it has made before."""

    def __init__(self) -> None:
        self.traced = 0  # how often none would do
        self._made: dict[Any, deque[tuple[Template, MachineCode]]]
        self._made = defaultdict(partial(deque, maxlen=4))
        self._slow_because: dict[Any, str] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = build.reused.set(self._kernel)
        try:
            yield
        finally:
            build.reused.reset(token)

    def _kernel(self, task: Task, function: Function, signature: Signature, name: str) -> Kernel:
        owner: Any = getattr(function, "__self__", task)  # the task, or else its `Constraints`
        key = type(task), name, signature, owner is task or (*owner.sizes, owner.tolerance)
        if reason := self._slow_because.get(key):
            return build.interpreted(function, signature)._replace(slow_because=reason)
        filled = partial(build.compiled_kernel, function, signature, name)
        for template, code in self._made[key]:
            if (parameters := parameters_of(task, template.reads)) is not None:
                return filled(template.recording, code, parameters)
        task.verify()  # or a fault in the settings would pass for code that cannot be traced
        self.traced += 1
        with suppress(Untraceable):
            template = most_general(task, function, signature)
            if (parameters := parameters_of(task, template.reads)) is not None:
                code = machine_code(template.recording.program, tuple(signature.output.rows))
                self._made[key].appendleft((template, code))
                return filled(template.recording, code, parameters)
        kernel = build.kernel(function, signature, name)
        if not self._made[key]:
            self._slow_because[key] = kernel.slow_because
        return kernel
