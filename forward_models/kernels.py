"""The decorators of numba kernels. All release the GIL, and keep their compiled code between runs."""

from forward_models.kernel_cache import cached_kernel

allocating_kernel = cached_kernel()
# Without numba's runtime, a view of an array costs no atomic reference count, on which threads would contend.
kernel = cached_kernel(_nrt=False)
