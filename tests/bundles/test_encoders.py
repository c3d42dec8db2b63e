import numpy as np
import pytest
from gymnasium import spaces

from bundles.encoders import layout


@pytest.mark.parametrize(
    ("channels_last", "shapes"),
    [
        (False, [(4, 84, 84), (3, 210, 160), (25, 19, 19), (4, 3, 64, 64), (84, 84)]),
        (True, [(210, 160, 3), (10, 10, 4), (8, 8, 111), (4, 64, 64, 3)]),
    ],
)
def test_the_channels_of_pictures_and_boards(channels_last, shapes):
    for shape in shapes:
        assert layout(spaces.Box(0, 255, shape, np.uint8))[0]["channels_last"] == channels_last, shape
