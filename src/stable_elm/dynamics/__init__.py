"""Dynamic models. Each kind is a step and a state, from which all its answers derive.

`base` is that protocol, and `records` prepares the signals. The kinds are `lagged`, `sensor`,
`seasonal`, `state_space` and `transfer`: in each, `model` is what a stored plant runs, and `fit` is
how one is first made. `identify` chooses among them. The other modules are services for any kind,
such as simulation, bands, responses and the stepper.
"""
