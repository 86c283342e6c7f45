"""The language in which constraints and objectives are written, and the rows that it yields.

A `view` hands out each `expression`, and comparing two gives a `relation`. Underneath, each is a
flat `affine` vector with a `layout`, in which whatever is not linear is one of the `functions`.
`writing` collects the relations, and `lowering` turns them into the linear rows of a `program`,
with each big-M from `ranges`. `spelling` and `algebra` read them back.
"""
