"""Small synthetic street scenes in two domains, so that the demo needs no download.

Both domains draw their streets from one distribution and differ only in appearance. Dusk ranges
from late afternoon to nightfall, which gives the target set both easy and hard images.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

CLASSES: tuple[str, ...] = (
    "sky", "building", "road", "sidewalk", "tree", "car", "pole", "sign", "person",
)  # fmt: skip
HARD_CLASSES: tuple[str, ...] = ("pole", "sign", "person")
# Cityscapes' colours, in RGB.
PALETTE: tuple[tuple[int, int, int], ...] = (
    (70, 130, 180), (70, 70, 70), (128, 64, 128), (244, 35, 232), (107, 142, 35),
    (0, 0, 142), (153, 153, 153), (220, 220, 0), (220, 20, 60),
)  # fmt: skip
SIZE = WIDTH, HEIGHT = 128, 96

_DOMAINS = ("day", "dusk")
_SKY, _BUILDING, _ROAD, _SIDEWALK, _TREE, _CAR, _POLE, _SIGN, _PERSON = range(len(CLASSES))
# Colours are RGB until `render` returns.
_WALLS = ((186, 122, 96), (208, 184, 146), (164, 146, 136), (196, 150, 116))
_CAR_PAINTS = ((196, 44, 44), (44, 84, 190), (228, 230, 234), (36, 142, 156))
_SIGN_PAINTS = ((248, 208, 36), (244, 144, 28))
_COATS = ((206, 58, 150), (130, 62, 184), (232, 96, 124))
_GLASS = (66, 86, 110)
_LAMPLIGHT = (255, 200, 110)
_HAZE = (150, 130, 160)

type _Floats = NDArray[np.floating]
type _Shape = Sequence[tuple[float, float]]


def render(
    domain: Literal["day", "dusk"], seed: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return a BGR image and its map of indices into `CLASSES`.

    The domain is part of the seed, so no dusk image shows a street that is labelled by day.
    """
    if domain not in _DOMAINS:
        raise ValueError(f"domain must be one of {_DOMAINS}, not {domain!r}")
    rng = np.random.default_rng([_DOMAINS.index(domain), seed])
    street = _Street(rng)
    _draw_ground(street)
    _draw_buildings(street)
    _draw_objects(street)
    severity = rng.uniform(0.3, 1.0) if domain == "dusk" else 0.0
    image = _photograph(_illuminate(street, severity), severity, rng)
    return image[..., ::-1].copy(), street.labels


class _Street:
    """A scene in the making: surface colours, lights and labels, painted back to front."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.horizon = rng.uniform(0.44, 0.56) * HEIGHT
        self.vanishing_x = rng.uniform(0.35, 0.65) * WIDTH
        self.half_road = rng.uniform(0.38, 0.55) * WIDTH
        self.colours = np.zeros((HEIGHT, WIDTH, 3), np.float32)
        self.lights = np.zeros_like(self.colours)
        self.labels = np.full((HEIGHT, WIDTH), _SKY, np.uint8)

    def ground(self, across: float, near: float) -> tuple[float, float]:
        """Project a point: `across` is ±1 at the kerbs, `near` 0 at the horizon and 1 up close."""
        x = self.vanishing_x + across * self.half_road * near
        return x, self.horizon + (HEIGHT - self.horizon) * near

    def pick(self, *colours: ArrayLike) -> _Floats:
        """Choose one of the colours and vary it, so that no class has a single shade."""
        colour: _Floats = np.asarray(colours[self.rng.integers(len(colours))], float)
        return colour * self.rng.uniform(0.88, 1.1) + self.rng.normal(0, 3, 3)

    def paint(
        self, label: int, shape: _Shape, colour: ArrayLike, light: ArrayLike = (0, 0, 0)
    ) -> None:
        """Fill a convex shape. `light` is what it emits after dark."""
        points = np.rint(shape).astype(np.int32)
        for layer, value in (self.labels, label), (self.colours, colour), (self.lights, light):
            cv2.fillConvexPoly(layer, points, np.ravel(value).tolist())


def _box(x: float, bottom: float, width: float, height: float, taper: float = 1.0) -> _Shape:
    """An upright box centred on `x`, whose top is `taper` times as wide as its base."""
    base, lid, top = width / 2, taper * width / 2, bottom - height
    return [(x - base, bottom), (x + base, bottom), (x + lid, top), (x - lid, top)]


def _disc(x: float, y: float, radius: float, corners: int = 12) -> _Shape:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return list(zip(x + radius * np.sin(angles), y - radius * np.cos(angles), strict=True))


def _blotches(rng: np.random.Generator, columns: int, rows: int) -> _Floats:
    """Smooth noise over the whole image, for clouds, foliage and uneven light."""
    coarse = rng.standard_normal((rows, columns), np.float32)
    return np.asarray(cv2.resize(coarse, SIZE, interpolation=cv2.INTER_CUBIC), np.float32)[
        ..., None
    ]


def _draw_ground(street: _Street) -> None:
    at = street.ground
    pavement = _box(WIDTH / 2, HEIGHT, WIDTH, HEIGHT - street.horizon)
    street.paint(_SIDEWALK, pavement, street.pick((172, 166, 160)))
    street.paint(_ROAD, [at(0, 0), at(-1, 1), at(1, 1)], street.pick((92, 94, 102)))
    for far in np.arange(street.rng.uniform(0.35, 0.5), 1, 0.18):
        start, end = far**2, (far + 0.09) ** 2
        dash = [at(-0.02, start), at(0.02, start), at(0.02, end), at(-0.02, end)]
        street.paint(_ROAD, dash, (220, 220, 210))


def _draw_buildings(street: _Street) -> None:
    rng = street.rng
    left = rng.uniform(-12, 0)
    while left < WIDTH:
        width = rng.uniform(16, 30)
        x = left + width / 2
        # Taller and lower-set towards the edges, as if they lined the street.
        near = abs(x - street.vanishing_x) / WIDTH
        bottom, height = street.horizon + 2 + 12 * near, rng.uniform(12, 28) + 50 * near
        street.paint(_BUILDING, _box(x, bottom, width, height), street.pick(*_WALLS))
        for y in np.arange(bottom - height + 6, bottom - 3, 7):
            for column in np.arange(left + 4, left + width - 3, 6):
                light = np.multiply(_LAMPLIGHT, rng.uniform(0.4, 0.9) * (rng.random() < 0.4))
                street.paint(_BUILDING, _box(column, y, 2, 3), _GLASS, light)
        left += width


def _draw_objects(street: _Street) -> None:
    rng = street.rng
    # What to draw, how many, and the ranges of `across` and `near` where it stands.
    kinds = (
        (_draw_tree, rng.integers(1, 4), (1.6, 2.8), (0.25, 0.5)),
        (_draw_car, rng.integers(1, 3), (0.35, 0.6), (0.35, 0.95)),
        (_draw_signpost, rng.integers(1, 3), (1.05, 1.3), (0.45, 0.85)),
        (_draw_person, rng.integers(0, 3), (1.0, 1.6), (0.45, 0.8)),
    )
    objects = [
        (rng.uniform(*near_range), rng.choice((-1, 1)) * rng.uniform(*across_range), draw)
        for draw, count, across_range, near_range in kinds
        for _ in range(count)
    ]
    for near, across, draw in sorted(objects, key=lambda item: item[0]):
        draw(street, *street.ground(across, near), 0.3 + near)


def _draw_tree(street: _Street, x: float, y: float, scale: float) -> None:
    street.paint(_TREE, _box(x, y, 4 * scale, 24 * scale), (92, 70, 46))
    for dx, dy in (0, 38), (-8, 27), (8, 27):
        crown = _disc(x + dx * scale, y - dy * scale, street.rng.uniform(9, 13) * scale)
        street.paint(_TREE, crown, street.pick((70, 132, 58), (88, 142, 56)))


def _draw_car(street: _Street, x: float, y: float, scale: float) -> None:
    paint = street.pick(*_CAR_PAINTS)
    street.paint(_CAR, _box(x, y - 12 * scale, 24 * scale, 9 * scale, taper=0.75), paint)
    street.paint(_CAR, _box(x, y - 13 * scale, 19 * scale, 6 * scale, taper=0.8), _GLASS)
    street.paint(_CAR, _box(x, y - 3 * scale, 28 * scale, 9 * scale, taper=0.95), paint)
    for side in x - 10 * scale, x + 10 * scale:
        street.paint(_CAR, _box(side, y, 4 * scale, 3 * scale), (28, 28, 30))
        tail_light = _box(side, y - 8 * scale, 3 * scale, scale)
        street.paint(_CAR, tail_light, (150, 30, 30), light=(255, 50, 30))


def _draw_signpost(street: _Street, x: float, y: float, scale: float) -> None:
    height = street.rng.uniform(36, 50) * scale
    # Any thinner and a segmentor that predicts at stride 4 could not resolve it.
    street.paint(_POLE, _box(x, y, 3 * scale, height), street.pick((52, 62, 66)))
    plate = _disc(x, y - height, 7.5 * scale, corners=int(street.rng.choice((4, 12))))
    street.paint(_SIGN, plate, street.pick(*_SIGN_PAINTS))
    street.paint(_SIGN, _box(x, y - height, 5 * scale, 1), (50, 44, 36))


def _draw_person(street: _Street, x: float, y: float, scale: float) -> None:
    for side in x - 2 * scale, x + 2 * scale:
        street.paint(_PERSON, _box(side, y, 2 * scale, 10 * scale), (58, 56, 116))
    coat = _box(x, y - 9 * scale, 9 * scale, 11 * scale, taper=0.75)
    street.paint(_PERSON, coat, street.pick(*_COATS))
    skin = street.pick((230, 184, 152), (150, 104, 76))
    street.paint(_PERSON, _disc(x, y - 23 * scale, 3 * scale), skin)


def _sky(street: _Street, severity: float) -> _Floats:
    zenith = _mix(street.pick((96, 154, 226)), (26, 34, 84), severity)
    skyline = _mix(street.pick((188, 214, 238)), (120, 100, 136), severity)
    cloud = _mix((244, 246, 250), (100, 80, 110), severity)
    lowness = np.minimum(np.arange(HEIGHT) / street.horizon, 1)[:, None, None]
    cover = np.clip(0.5 * _blotches(street.rng, 5, 10) - 0.1, 0, 0.7)
    return _mix(_mix(zenith, skyline, lowness), cloud, cover)


def _illuminate(street: _Street, severity: float) -> _Floats:
    """Light the street. `severity` runs from 0 at noon to 1 at nightfall."""
    rng, labels = street.rng, street.labels[..., None]
    texture = 1 + np.where(labels == _TREE, 0.14, 0.025) * _blotches(rng, 64, 48)
    ambient = _mix((1, 1, 1), (0.24, 0.23, 0.28), severity)
    shadows = 1 + (0.03 + 0.05 * severity) * _blotches(rng, 5, 4)
    surfaces = street.colours * texture * ambient * shadows
    glow = _mix(street.lights, cv2.GaussianBlur(street.lights, (0, 0), 2), 0.4)
    image = np.where(labels == _SKY, _sky(street, severity), surfaces) + severity * glow
    # Each evening has its own cast. One shared by all would cause the same confident mistakes in
    # every image, and self-training would learn those instead of correcting them.
    cast = np.exp(severity * rng.uniform(-0.4, 0.4, 3))
    return _mix(image * cast, _HAZE, 0.08 * severity)


def _photograph(image: _Floats, severity: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Add a camera's blur and sensor noise, both of which grow as the light fails."""
    blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.5 + 0.3 * severity)
    noise = (1.5 + 6 * severity) * rng.standard_normal(image.shape, np.float32)
    return np.asarray(np.rint(blurred + noise).clip(0, 255), np.uint8)


def _mix(start: ArrayLike, end: ArrayLike, share: float | _Floats) -> _Floats:
    return np.asarray(start, np.float32) * (1 - share) + np.asarray(end, np.float32) * share
