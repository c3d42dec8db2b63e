"""The transforms of Winograd's F(4×4, 3×3), between images [B, H, W, C] and tiles [36, B × tiles, C]."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from forward_models.kernels import allocating_kernel as kernel

LANES = 8  # channels at a time
STRIDE, SIDE = 4, 6  # of a tile

Matrix = tuple[tuple[float, ...], ...]


def _matrix(rows: Any) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)


# Each evaluates a polynomial at 0, 1, -1, 2, -2 and infinity, or interpolates one from there.
INPUT = _matrix(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
OUTPUT = _matrix([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
INPUT_T, OUTPUT_T = _matrix(np.transpose(INPUT)), _matrix(np.transpose(OUTPUT))


def _vector_product(_: Any, matrix: Any, source: Any, target: Any, add: Any) -> Any:
    """`matrix` times a column of LANES channels. `source` and `target` are (flat array, start, step).

    It is written as vector instructions, because LLVM cannot prove that the arrays of such a loop do not overlap.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, fast = ir.VectorType(ir.FloatType(), LANES), ("fast",)

        def pointers(argument: int, count: int) -> list[Any]:
            array, start, step = (builder.extract_value(arguments[argument], part) for part in range(3))
            data = context.make_array(signature.args[argument][0])(context, builder, array).data
            offsets = (builder.add(start, builder.mul(step, step.type(k))) for k in range(count))
            return [builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()) for offset in offsets]

        def in_every_lane(number: Any) -> Any:
            first = builder.insert_element(vector(None), builder.fptrunc(number, ir.FloatType()), ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        column = [builder.load(pointer, align=4) for pointer in pointers(1, len(matrix[0]))]
        for row, pointer in enumerate(pointers(2, len(matrix))):
            total = builder.select(arguments[3], builder.load(pointer, align=4), vector(None))
            for k, value in enumerate(column):
                factor = in_every_lane(builder.extract_value(arguments[0], [row, k]))
                total = builder.fadd(total, builder.fmul(factor, value, flags=fast), flags=fast)
            builder.store(total, pointer, align=4)

    return types.void(matrix, source, target, types.boolean), generate


_multiply: Any = intrinsic(_vector_product)


@njit(inline="always")
def tiles_along(length: int) -> int:
    return (length + STRIDE - 1) // STRIDE


@njit(inline="always")
def _copy(source: Any, target: Any) -> None:
    for k in range(len(source)):  # several times as fast as assigning to a slice
        target[k] = source[k]


@njit(inline="always")
def _transform(matrix: Any, images: Any, tiles: Any, gather: bool) -> None:
    """`gather` fills the tiles from the images. Its adjoint adds the tiles up where they overlap."""
    count, height, width, channels = images.shape
    rows, columns = tiles_along(height), tiles_along(width)
    patch = len(matrix[0]) if gather else len(matrix)
    margin, line = (patch - STRIDE) // 2, (STRIDE * columns + 2) * channels
    padded = np.zeros((STRIDE * rows + 2) * line, np.float32)
    half = np.empty(SIDE * SIDE * LANES, np.float32)  # a tile that is transformed along one axis
    flat, lines, plane = tiles.reshape(-1), images.reshape(count, height, -1), tiles.shape[1] * channels
    for image in range(count):
        if gather:
            for y in range(height):
                _copy(lines[image, y], padded[(y + margin) * line + margin * channels :])
        else:
            padded[:] = 0
        for tile in range(rows * columns):
            corner = STRIDE * (tile // columns * line + tile % columns * channels)
            for lane in range(0, channels, LANES):
                point, entry = corner + lane, (image * rows * columns + tile) * channels + lane
                if gather:
                    for x in range(patch):
                        _multiply(matrix, (padded, point + x * channels, line), (half, x * LANES, SIDE * LANES), False)
                for y in range(SIDE):
                    ours, theirs = (half, y * SIDE * LANES, LANES), (flat, entry + y * SIDE * plane, plane)
                    if gather:
                        _multiply(matrix, ours, theirs, False)
                    else:
                        _multiply(matrix, theirs, ours, False)
                if not gather:
                    for x in range(patch):
                        _multiply(matrix, (half, x * LANES, SIDE * LANES), (padded, point + x * channels, line), True)
        if not gather:
            for y in range(height):
                start = (y + margin) * line + margin * channels
                _copy(padded[start : start + width * channels], lines[image, y])


@kernel
def split_input(images: Any, tiles: Any) -> None:
    _transform(INPUT, images, tiles, True)


@kernel
def join_output(images: Any, tiles: Any) -> None:
    _transform(OUTPUT, images, tiles, False)


@kernel
def split_output_gradient(images: Any, tiles: Any) -> None:
    _transform(OUTPUT_T, images, tiles, True)


@kernel
def join_input_gradient(images: Any, tiles: Any) -> None:
    _transform(INPUT_T, images, tiles, False)
