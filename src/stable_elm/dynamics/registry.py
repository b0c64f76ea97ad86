"""The kinds of dynamic model. It imports nothing heavy, since the package's top reads it."""

# Each public estimator, and its module within this package.
KINDS = {
    "NARX": "narx",
    "StateSpaceELM": "state_space_elm",
    "TransferFunctions": "transfer_functions",
}
