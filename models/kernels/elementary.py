"""sin, cos and exp as plain arithmetic, since a call to the C library stops vectorisation.

They are `exact` because a fused multiply in the range reduction would let huge arguments escape.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from models.kernels.jit import exact


def polynomial(coefficients: Sequence[float]) -> Any:
    """A compiled c[0] + c[1] x + ..., by Estrin's scheme, whose steps overlap in the pipeline."""

    @intrinsic
    def evaluate(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            power, kind = arguments[0], arguments[0].type
            fused = builder.module.declare_intrinsic(
                "llvm.fmuladd", [kind], ir.FunctionType(kind, [kind] * 3)
            )
            terms = [kind(c) for c in coefficients]
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                odd_one_out = terms[-1:] if len(terms) % 2 else []
                terms = [builder.call(fused, [b, power, a]) for a, b in pairs] + odd_one_out
                power = builder.fmul(power, power)
            return terms[0]

        return x(x), emit

    return evaluate


# Taylor series in half turns, and in units of ln 2, each cut below double precision.
_SINE = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10)]
_COSINE = [(-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k) for k in range(11)]
_sine, _cosine = polynomial(_SINE), polynomial(_COSINE)
_single_sine, _single_cosine = polynomial(_SINE[:6]), polynomial(_COSINE[:7])
_twice_atanh = polynomial([2 / (2 * k + 1) for k in range(4)])
_power_of_two = polynomial([math.log(2) ** k / math.factorial(k) for k in range(13)])
_single_power_of_two = polynomial([math.log(2) ** k / math.factorial(k) for k in range(7)])


@intrinsic
def _low_bits_shifted(typing: Any, whole: Any, shift: Any) -> Any:
    """The float whose bits are those of a whole number, shifted left."""
    word, mantissa = ir.IntType(whole.bitwidth), 52 if whole.bitwidth == 64 else 23

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type  # adding 1.5 * 2^mantissa puts the number in the lowest bits
        padded = builder.bitcast(builder.fadd(arguments[0], kind(1.5 * 2.0**mantissa)), word)
        return builder.bitcast(builder.shl(padded, builder.trunc(arguments[1], word)), kind)

    return whole(whole, types.int64), emit


@exact
def _half_turns(x: float) -> tuple[float, float]:
    """x = pi (k + r) with |r| <= 1/2: gives r and (-1)^k."""
    turns = x * (1 / math.pi)
    k = np.rint(turns)
    return turns - k, math.copysign(1.0, _low_bits_shifted(k, 63))


@exact
def sin(x: float) -> float:
    r, sign = _half_turns(x)
    return sign * r * _sine(r * r)


@exact
def cos(x: float) -> float:
    r, sign = _half_turns(x)
    return sign * _cosine(r * r)


@exact
def exp(x: float) -> float:
    power = x * (1 / math.log(2))
    power = -1023.0 if power < -1023.0 else 1024.0 if power > 1024.0 else power  # 0 and infinity
    k = np.rint(power)
    return _power_of_two(power - k) * _low_bits_shifted(k + 1023.0, 52)


@exact
def sigmoid(x: np.float32) -> np.float32:
    """In single precision, for networks."""
    one, most = np.float32(1), np.float32(60)
    power = x * np.float32(-1 / math.log(2))
    power = -most if power < -most else most if power > most else power
    k = np.rint(power)
    return one / (
        one + _single_power_of_two(power - k) * _low_bits_shifted(k + np.float32(127), 23)
    )


@exact
def box_muller(first: np.float32, second: np.float32) -> tuple[np.float32, np.float32]:
    """Two standard normals, from the random bits of two numbers: a radius and an angle."""
    single = np.float32
    high, low = single(first).view(np.uint32), single(second).view(np.int32)
    uniform = single((single(high) + single(0.5)) * single(2.0**-32)).view(np.int32)
    k = np.int32(uniform - 0x3F3504F3) >> 23  # uniform = 2^k m, with m within a root 2 of 1
    m = np.int32(uniform - (k << 23)).view(np.float32)
    s = (m - single(1)) / (m + single(1))
    log = single(k) * single(math.log(2)) + s * _twice_atanh(s * s)
    radius, r = np.sqrt(single(-2) * log), single(low) * single(2.0**-32)
    either_side = radius if low & 1 else -radius  # r covers half a turn
    return radius * r * _single_sine(r * r), either_side * _single_cosine(r * r)
