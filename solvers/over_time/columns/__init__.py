"""`columns`: column generation, for any affine constraints and objective with no integers.

At any prices on the rows, each group's best policy is one backward pass, and what that policy does
is one forward pass. A small master program mixes the policies found so far, and its duals are the
next prices. Every round gives a feasible plan and a bound.
"""
