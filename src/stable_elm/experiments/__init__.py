"""A campaign of experiments: a first design, the next runs, and the best settings.

`question` checks what is asked, `region` holds the settings that are allowed, and `search` finds
the maximum of a score there. `suggest` scores by expected improvement, and `optimize` by the
prediction. `campaign` reads a sheet of runs.
"""
