"""Short vectors for compiled code, which one instruction works on at once.

Numba vectorises only simple loops, and ends each with a slow remainder. Lanes hold float32 or
integers, which compare and shift as unsigned. They take the operators that are listed at the end,
where a number stands for lanes of it. LLVM fits them to the processor. Nothing here checks bounds,
and every index counts elements from the array's start.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numba
from llvmlite import ir
from numba import extending

Lanes: TypeAlias = Any
_types: Any = numba.types
_extending: Any = extending
_I1, _I32, _I64 = map(ir.IntType, (1, 32, 64))


class _Lanes(numba.types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        cast(Any, super()).__init__(f"{count} x {dtype}")


@_extending.register_model(_Lanes)
class _Model(_extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _instruction(result: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """`result` takes the arguments' types and gives the result's. The function emits the code."""

    def define(emit: Any) -> Callable[..., Any]:
        def name() -> None:
            raise NotImplementedError(f"only compiled code can call `{emit.__name__}`")

        _register(name, result, emit)
        return name

    return define


def _register(function: Any, result: Callable[..., Any], emit: Any, *kinds: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(_Emitter(context, builder, signature, arguments))

    _extending.type_callable(function)(lambda context: result)
    _extending.lower_builtin(function, *kinds or [_types.VarArg(_types.Any)])(lower)


class _Emitter:
    """One call: its arguments, in the forms that instructions need."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type
        self.result_shape = context.get_value_type(self.result)

    def lanes(self, argument: int, like: _Lanes) -> Any:
        kind, value = self.kinds[argument], self.values[argument]
        if isinstance(kind, _Lanes):
            return value
        return self.repeated(self.context.cast(self.builder, value, kind, like.dtype), like.count)

    def repeated(self, value: Any, count: int) -> Any:
        blank = ir.VectorType(value.type, count)(None)
        first = self.builder.insert_element(blank, value, _I32(0))
        return self.builder.shuffle_vector(first, blank, ir.VectorType(_I32, count)(None))

    def address(self, argument: int) -> Any:
        """Of an element: the argument is an array, and the next one an index."""
        (array, index), values = self.kinds[argument : argument + 2], self.values[argument:]
        data = self.context.make_array(array)(self.context, self.builder, values[0]).data
        return self.builder.gep(
            data, [self.context.cast(self.builder, values[1], index, numba.intp)]
        )


def _sized(dtype: Any, count: Any) -> _Lanes | None:
    return _Lanes(dtype, count.literal_value) if hasattr(count, "literal_value") else None


def _among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


@_instruction(lambda value, count: _sized(_types.unliteral(value), count))
def filled(call: _Emitter) -> Any:
    """`filled(value, count)`. Every count must be a constant."""
    return call.lanes(0, call.result)


@_instruction(lambda array, index, count: _sized(array.dtype, count))
def load(call: _Emitter) -> Any:
    """`load(array, index, count)`."""
    address = call.builder.bitcast(call.address(0), call.result_shape.as_pointer())
    return call.builder.load(address, align=1)


@_instruction(lambda array, index, lanes: numba.void)
def store(call: _Emitter) -> None:
    """`store(array, index, lanes)`."""
    address = call.builder.bitcast(call.address(0), call.values[2].type.as_pointer())
    call.builder.store(call.values[2], address, align=1)


@_instruction(lambda array, index, offsets, first, like: like)
def gather(call: _Emitter) -> Any:
    """`gather(array, index, offsets, first, like)`: lanes of the type of `like`.

    Each is read at `index` plus an offset, which are those from `offsets[first]` on. Many
    processors have an instruction for this, but it is slower than one load after another.
    """
    builder, lanes = call.builder, call.result_shape(None)
    start, offsets = call.address(0), call.address(2)
    for lane in map(_I32, range(call.result.count)):
        offset = builder.zext(builder.load(builder.gep(offsets, [lane])), _I64)
        address = builder.bitcast(builder.gep(start, [offset]), lanes.type.element.as_pointer())
        lanes = builder.insert_element(lanes, builder.load(address, align=1), lane)
    return lanes


@_instruction(lambda lanes, kind: _Lanes(kind.instance_type, lanes.count))
def converted(call: _Emitter) -> Any:
    """`converted(lanes, kind)`, between unsigned integers of two widths."""
    widens = call.result.dtype.bitwidth > call.kinds[0].dtype.bitwidth
    return (call.builder.zext if widens else call.builder.trunc)(call.values[0], call.result_shape)


@_instruction(lambda number, count: _sized(numba.boolean, count))
def leading(call: _Emitter) -> Any:
    """`leading(number, count)`: true in the first `number` lanes, which must not be negative."""
    builder, count, number = call.builder, call.result.count, call.values[0]
    some = builder.sub(builder.shl(_I64(1), number), _I64(1))
    mask = builder.select(builder.icmp_unsigned("<", number, _I64(count)), some, _I64(-1))
    return builder.bitcast(builder.trunc(mask, ir.IntType(count)), call.result_shape)


@_instruction(lambda mask, chosen, other: _among(chosen, other) or chosen)
def where(call: _Emitter) -> Any:
    """`where(mask, chosen, other)`. It also takes two numbers of one type."""
    if not _among(call.result):
        return call.builder.select(*call.values)
    return call.builder.select(call.values[0], *(call.lanes(n, call.result) for n in (1, 2)))


@_instruction(lambda mask: numba.uint64)
def bits(call: _Emitter) -> Any:
    """`bits(mask)`, with the first lane lowest."""
    return call.builder.zext(
        call.builder.bitcast(call.values[0], ir.IntType(call.kinds[0].count)), _I64
    )


@_instruction(lambda word: numba.int64)
def lowest_bit(call: _Emitter) -> Any:
    """`lowest_bit(word)`: its position, or 64 if there is none."""
    return call.builder.cttz(call.values[0], _I1(0))


@_instruction(lambda word: numba.int64)
def count_bits(call: _Emitter) -> Any:
    """`count_bits(word)`: how many are set."""
    return call.builder.ctpop(call.values[0])


@_instruction(lambda lanes: numba.float64)
def total(call: _Emitter) -> Any:
    """`total(floats)`, added in the same order on every processor."""
    builder, lanes, count = call.builder, call.values[0], call.kinds[0].count
    while count := count // 2:
        halves = (ir.VectorType(_I32, count)(list(range(n, n + count))) for n in (0, count))
        lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, half) for half in halves))
    return builder.fpext(builder.extract_element(lanes, _I32(0)), ir.DoubleType())


def _operator(function: Any, for_integers: str, for_floats: str, *comparison: str) -> None:
    def result(left: Any, right: Any) -> _Lanes | None:
        lanes = _among(left, right)
        return _Lanes(numba.boolean, lanes.count) if lanes and comparison else lanes

    def emit(call: _Emitter) -> Any:
        like = _among(*call.kinds)
        name = for_floats if like.dtype == numba.float32 else for_integers
        return getattr(call.builder, name)(*comparison, call.lanes(0, like), call.lanes(1, like))

    for kinds in (_Lanes, _Lanes), (_Lanes, _types.Number), (_types.Number, _Lanes):
        _register(function, result, emit, *kinds)


for _functions, *_names in (
    ((operator.add, operator.iadd), "add", "fadd"),
    ((operator.sub,), "sub", "fsub"),
    ((operator.mul,), "mul", "fmul"),
    ((operator.truediv,), "", "fdiv"),
    ((operator.rshift,), "lshr", ""),
    ((operator.lshift,), "shl", ""),
    ((operator.xor,), "xor", ""),
    ((operator.and_,), "and_", ""),
    ((operator.or_,), "or_", ""),
    ((operator.lt,), "icmp_unsigned", "fcmp_ordered", "<"),
    ((operator.gt,), "icmp_unsigned", "fcmp_ordered", ">"),
    ((operator.eq,), "icmp_unsigned", "fcmp_ordered", "=="),
):
    for _function in _functions:
        _operator(_function, *_names)
