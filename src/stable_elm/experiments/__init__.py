"""A campaign of experiments: a first design, the next runs, and the best settings.

`question` checks what is asked, `region` holds the settings that are allowed, and `search` finds
the maximum of a score there. `suggest` scores by expected improvement, and `optimize` by the
prediction.

For the command, a `campaign` joins a `sheet` of runs to its stored `definition`. `defining` and
`roles` make that from the flags, and `learning` fits the campaign's model.
"""
