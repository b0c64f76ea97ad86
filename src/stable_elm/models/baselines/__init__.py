"""The four ELMs that He et al. cite as earlier remedies for over-fitting."""
