"""`whole`: whole numbers of treatments, by searching each group's schedules.

A *schedule* is the whole number of one group's people who are treated at each step, from the front
of the queue. Groups meet only in the rows, so each group's schedules can be searched apart.
"""
