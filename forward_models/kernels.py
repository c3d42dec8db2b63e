"""The decorators of numba kernels. All release the GIL, and keep their compiled code between runs."""

from numba import njit

allocating_kernel = njit(nogil=True, cache=True)
# Without numba's runtime, a view of an array costs no atomic reference count, on which threads would contend.
kernel = njit(nogil=True, cache=True, _nrt=False)  # type: ignore[call-overload]
