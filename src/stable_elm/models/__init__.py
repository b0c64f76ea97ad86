"""The mathematics: from encoded rows to predictions and their uncertainty.

Every family is the same chain. A frozen hidden layer (`layers`), perhaps under a kernel
(`kernels`), turns a row into features. A solver (`solvers`) turns what was kept of the rows into a
posterior. `read_out` keeps that posterior up to date as batches come, `predictor` adds its
calibration (`calibration`), and `fitted` joins it to the user's columns. AutoELM (`auto`) tunes its
own kernel and adds further `terms`.

The comments write N for the rows, d for the inputs, L for the hidden units, H for the N × L hidden
outputs, and t for the targets. Two papers are cited throughout, by their equations' numbers:

- He, Huang, Wang and Raza, "Use Correlation Coefficients in Gaussian Process to Train Stable ELM
  Models" (2015).
- Zhao, Shen and Man, "Robust Input Weight Selection for Well-Conditioned Extreme Learning Machine"
  (2011).
"""
