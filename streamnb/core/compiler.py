"""numba's compiler, spared the time and memory that kernels do not need."""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from llvmlite.binding.newpassmanagers import NewPassManager
from numba import types
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes
from numba.core.registry import CPUDispatcher

from streamnb.core.heap import trim_heap

# Without numba's runtime there is no reference counting, which would dominate the work on a row.
_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Lowering(lowering.Lower):  # type: ignore[misc]
    """Takes a computed index as unsigned. Testing each one for a minus sign costs more than the access."""

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(result, expression, array, index, self._unsigned(signature, index))

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(array, index, value, self._unsigned(signature, index))

    def _unsigned(self, signature: Any, variable: Any) -> Any:
        array, index, *value = signature.args
        if not isinstance(array, types.Array) or isinstance(self.typeof(variable.name), types.Literal):
            return signature
        if isinstance(index, types.Integer):
            index = types.uintp
        elif isinstance(index, types.BaseTuple) and all(isinstance(part, types.Integer) for part in index):
            index = types.UniTuple(types.uintp, len(index))
        return signature.replace(args=(array, index, *value))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name = "streamnb_lowering"
    lowering_class = _Lowering


def _optimise(code: Any, passes: Any, builder: Any) -> None:
    passes.run(code, builder)
    # llvmlite would never free the passes.
    NewPassManager._dispose(passes)
    passes.detach()


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                _optimise(function, *self._codegen._function_pass_manager())

    def _optimize_final_module(self) -> None:
        for options in {"opt": 0, "loop_vectorize": False, "cost": "cheap"}, {}:
            _optimise(self._final_module, *self._codegen._module_pass_manager(**options))


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    library_class = _Library

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        gc.collect(0)
        result = super().compile_extra(function)
        # These hold all of the function's intermediate code, which only inspection needs.
        result.fndesc.typemap = result.fndesc.calltypes = None
        return result._replace(type_annotation=None, metadata={}, call_helper=None)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_LoweringPass if step is typed_passes.NativeLowering else step, title)
            for step, title in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class KernelDispatcher(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions={**_OPTIONS, "nogil": True}, pipeline_class=_Compiler)

    def compile(self, signature: Any) -> Any:
        # The compiler builds millions of objects, and the collector would search them again and again.
        collecting = gc.isenabled()
        gc.disable()
        compiled = self._cache_misses.total()
        try:
            return super().compile(signature)
        finally:
            if self._cache_misses.total() > compiled:
                gc.collect(1)
                trim_heap()
            if collecting:
                gc.enable()


class _InlinedLibrary(_Library):
    """Code that is only ever linked into kernels. It is optimised there, and needs no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        # Otherwise numba keeps a second copy, with this linkage.
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr


class _InnerCompiler(_Compiler):
    library_class = _InlinedLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        return super().compile_extra(function)


class InnerDispatcher(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
        super().__init__(function, targetoptions=options, pipeline_class=_InnerCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # numba would compile a copy for each constant and each width of integer.
        return super().get_call_template(tuple(map(_widened, arguments)), keywords)

    def add_overload(self, result: Any) -> None:
        # There is no entry point, so the function's description stands in for it.
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if kind in types.signed_domain else kind
