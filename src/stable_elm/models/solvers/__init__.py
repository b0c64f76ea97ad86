"""From what was kept of the rows to a posterior: a mean and a variance for any new row.

There are two routes. `linear` solves for one weight per feature, from moments whose size does not
grow with the rows. `dense` solves for one weight per row, from the rows themselves. Both choose
their penalty with `evidence`, and `training_state` decides which route is the cheaper.
"""
