"""From a user's table to the rows that a model learns.

`encoding` turns columns into numbers, `outliers` screens their values, and `domain` records where a
model has seen data. A `Source` gives the rows wherever they are, and a `Batch` is one survey of
them. `folds` splits rows into those that are fitted and those that are tested.
"""
