"""`branch`: branch and bound on any integer variables, with what is known of their meaning.

A general solver sees only a matrix. This one knows that most binaries merely record what the policy
does, so it branches only on those that no rounding would fit. It knows that a binary may close a
whole group, and it knows each integer's step and group.
"""
