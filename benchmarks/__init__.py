"""Side-by-side measurements of accuracy, speed and scale, which write the tables in the docs."""

import idpl_mmseg  # noqa: F401  (it has to come before mmseg.apis)
