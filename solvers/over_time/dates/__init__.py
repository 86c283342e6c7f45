"""`dates`: branch and bound on the steps at which anyone is treated."""
