"""The five solvers besides HiGHS that take a program as matrices, each through an MPS file."""
