"""Hidden layers, kernels, feature maps, and the selection of units."""
