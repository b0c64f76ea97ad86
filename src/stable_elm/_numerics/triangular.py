"""Cholesky factors and their inverses, in place, from LAPACK with the GIL released.

SciPy's usual wrappers hold the GIL, so that threads would take turns. Each function here takes a
square matrix in C order, and reads and writes its lower triangle alone.
"""

import ctypes
from functools import cache
from typing import Any

from scipy.linalg import cython_lapack

from stable_elm._numerics.arrays import Array

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, n_arguments: int) -> Any:
    capsule = vars(cython_lapack)["__pyx_capi__"][name]
    address = _capsule_address(capsule, _capsule_name(capsule))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, matrix: Array, *flags: bytes) -> bool:
    assert matrix.flags.c_contiguous and matrix.flags.writeable and len(matrix) == matrix.shape[1]
    size, failure = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    # In Fortran's order, this triangle is the upper one.
    arguments = b"U", *flags, size, matrix.ctypes.data, size, ctypes.byref(failure)
    _routine({"f": "s", "d": "d"}[matrix.dtype.char] + name, len(arguments))(*arguments)
    return failure.value == 0


def factorise(matrix: Array) -> bool:
    """A becomes C, with C Cᵀ = A. Returns False if A is not positive definite."""
    return _call("potrf", matrix)


def invert_factor(factor: Array) -> None:
    """C becomes C⁻¹."""
    _call("trtri", factor, b"N")


def invert_from_factor(factor: Array) -> None:
    """C becomes (C Cᵀ)⁻¹."""
    _call("potri", factor)
