"""`dates`: branch and bound on the steps at which anyone is treated.

The recheck imports `proof`, and `solver` imports the recheck, so this file imports neither.
"""
