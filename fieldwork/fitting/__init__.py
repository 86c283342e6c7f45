"""The parts of `fit`: tallies of histories, models, their likelihood and the report."""
