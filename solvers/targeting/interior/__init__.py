"""`interior`: an interior-point method for any affine rows."""
