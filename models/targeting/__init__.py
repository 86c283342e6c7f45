"""Whom to randomize: the learning-and-targeting problem of Wilder and Welle."""
