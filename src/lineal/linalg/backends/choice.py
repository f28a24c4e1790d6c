"""Which jobs the compiled kernels take. It depends on the data alone, and so do the results."""

# A smaller job never waits for a kernel to be compiled, or for LLVM to load.
COMPILED_FROM_CELLS = 200_000
BLAS_FROM_WIDTH = 250  # so many dense columns are as quick in BLAS


def suits_kernels(cells: int, width: int = 0) -> bool:
    """Whether a job is large enough for a kernel, and not so wide that BLAS does as well."""
    return cells >= COMPILED_FROM_CELLS and width < BLAS_FROM_WIDTH


def suits_product_kernel(cells: int, width: int) -> bool:
    """The same for plain cross-products, where registers of 8 numbers keep up with BLAS longer."""
    if not suits_kernels(cells):
        return False
    from lineal.linalg.backends.numba.host import LANES

    return width < BLAS_FROM_WIDTH * (6 if LANES == 8 else 1)
