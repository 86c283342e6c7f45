"""The over-time part of the differential test.

An instance is first a plain description, with the keys of an instance file (`drawing`). From it,
`building` makes the problem that is tested, and `model` makes a second model on explicit histories
of signals, with no lattice. Only `building` and `case` touch the product.
"""
