"""The read-outs of three ELMs that He et al. cite as earlier remedies for over-fitting."""
