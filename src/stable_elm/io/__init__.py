"""Files and data frames to Arrow tables, and back.

`reading` opens a file and `formats` has a reader for each kind. `layout` finds the table in a grid
of text, and `inference` types its columns. `frames` and `columns` give pandas, Polars, Arrow and
NumPy one form. `writing` and `sheets` write results.
"""
