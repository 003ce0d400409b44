"""Side-by-side measurements of accuracy, speed and scale, which write the tables in the docs."""
