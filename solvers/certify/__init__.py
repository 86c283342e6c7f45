"""The one recheck, which every answer passes. Start reading at `recheck.certify`.

recheck       the steps, and the verdict
evaluation    every row and the objective, at one decision
charges       from prices on the rows to a charge on each variable
evaluator     what a kind of problem must supply: `over_time`, `targeting` and `trial` do
auxiliaries   values for the variables that an answer leaves out
"""
