"""How this package uses Numba: its decorators, a cache that stays right, and a prefetch.

Compiled code allocates nothing, which spares it reference counts.
"""

import functools
import hashlib
import logging
import os
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import ir
from numba.core import cgutils, config, event
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from stream_mdl.errors import Refused

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array; its fields are attributes
Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's `int` keeps a value unsigned, and signed plus unsigned makes a float.
signed = cast(Callable[[Any], int], np.int64)
real = cast(Callable[[Any], float], np.float64)

LINE_BYTES = 64
_PACKAGE = Path(__file__).parent
_IS_COMPILED = re.compile(rb"stream_mdl\.compiled|import numba").search
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def inline(function: Function) -> Function:
    """A building block of kernels. Python cannot call it."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """A function that Python calls. It releases the GIL, and is compiled once per machine.

    It may use compiled functions and constants from its own folder and the folders above.
    """
    settings: Any = config
    users_folder = settings.CACHE_DIR
    settings.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename).parent))
    try:
        dispatcher: Any = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        settings.CACHE_DIR = users_folder
    # Before it loads a kernel, Numba would spend half a second on importing its whole compiler.
    cache = dispatcher._cache
    cache.load_overload = cache._load_overload
    return cast(Function, dispatcher)


def specialised(function: Function, *arguments: Any) -> Function:
    """A kernel that no longer checks its arguments. They must have the types of these."""
    dispatcher: Any = function
    return cast(Function, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments))))


@functools.cache
def _cache_folder(source_folder: Path) -> Path:
    """Named by the sources, as Numba alone misses an edit to a function in another module."""
    digest = hashlib.sha256()
    for folder in (source_folder, *source_folder.parents):
        if folder.is_relative_to(_PACKAGE):
            sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
            digest.update(b"".join(code for code in sources if _IS_COMPILED(code)))
    return _cache_root() / digest.hexdigest()[:16]


@functools.cache
def _cache_root() -> Path:
    root = Path(os.environ.get("STREAM_MDL_CACHE") or platformdirs.user_cache_dir("stream-mdl"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return _private_temporary_folder()
    return root


def _private_temporary_folder() -> Path:
    """For a user with no home. Numba runs what it finds there, so nobody else may write to it."""
    folder = Path(tempfile.gettempdir(), f"stream-mdl-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise Refused(f"{folder} is not private; set STREAM_MDL_CACHE to a folder of your own")
    return folder


class _Announcer(event.Listener):
    announced = False

    def on_start(self, event: Any) -> None:
        ours = event.data["dispatcher"].py_func.__module__.startswith("stream_mdl.")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger(__name__).info("compiling for this machine; this happens once")

    def on_end(self, event: Any) -> None:
        pass


cast(Any, event).register("numba:compile", _Announcer())


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        helpers: Any = cgutils
        view = context.make_array(array)(context, builder, arguments[0])
        stride = builder.extract_value(view.strides, 0)
        row = context.cast(builder, arguments[1], index, numba.intp)
        address = helpers.pointer_add(
            builder, view.data, builder.mul(row, stride), helpers.voidptr_t
        )
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [helpers.voidptr_t, word, word, word])
        instruction = helpers.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = word(0), word(3), word(1)
        builder.call(instruction, [address, for_reading, keep_close, is_data])

    return numba.void(array, index), generate


# Start loading `array[index]` into the processor's cache.
prefetch: Callable[[Array, Any], None] = cast(Any, intrinsic)(_prefetch)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line. They take no memory until they are written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % LINE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def record_type(**fields: DTypeLike) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)
