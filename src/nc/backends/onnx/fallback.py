"""Going on in plain PyTorch where ONNX Runtime is missing, or it or the tracer fails."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nc.backends.devices import is_out_of_memory
from nc.errors import first_line

if TYPE_CHECKING:
    from nc.backends.onnx.compiler import Compiler

log = logging.getLogger(__name__)


class Settings(NamedTuple):
    threads: int
    packs: bool  # keeps a copy of each weight, in the layout that products otherwise make each time


class SafeCompiler:
    """After one failure, it compiles nothing more. ONNX Runtime is loaded when first needed."""

    def __init__(self) -> None:
        self._compiler: Compiler | None = None
        self._has_failed = False

    def call(self, settings: Settings, function: Callable, *arguments: Any) -> Any:
        plainly = partial(function, *arguments)
        return self._either(lambda one: one.call(settings, function, *arguments), plainly)

    def repeat(
        self, settings: Settings, step: Callable, state: Any, steps: int, plainly: Callable
    ) -> Any:
        return self._either(lambda one: one.repeat(settings, step, state, steps), plainly)

    def _either(self, compiled: Callable[["Compiler"], Any], plainly: Callable[[], Any]) -> Any:
        if self._has_failed or (self._compiler and self._compiler.is_tracing):
            return plainly()  # a call in a traced function becomes a part of that one
        try:
            from nc.backends.onnx.compiler import Compiler

            self._compiler = self._compiler or Compiler()
            return compiled(self._compiler)
        except Exception as error:  # a missing library, a missing rule, or one of its many own
            if is_out_of_memory(error):
                raise
            cause = first_line(error)
        result = plainly()  # if this fails too, the fault is not the compiler's
        if not self._has_failed:
            self._has_failed = True
            log.warning(
                "ONNX Runtime can't be used (%s): going on in plain PyTorch, which is slower", cause
            )
        return result
