"""The best known objective of each library instance, and how it was obtained."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BestKnown:
    """The objective of a rechecked decision. It is `proved` if a bound meets it."""

    objective: float
    source: str
    proved: bool = True


# "Agrees" is to 1e-8, relative. A price bound is recomputed from the problem's data; the bound of
# a branch-and-bound search is the solver's own.
_DP = "dp with a price bound"
_DP_MILP = f"{_DP}; milp agrees"
_DP_MILP_ENUMERATION = f"{_DP}; milp and enumeration agree"
_LP = "milp on HiGHS with a price bound"
_LP_CBC = f"{_LP}; CBC agrees"
_MILP = "branch and bound on HiGHS"
_MILP_CBC = f"{_MILP}; CBC agrees"
_MILP_CBC_SEARCH = f"{_MILP}; CBC and search agree"
_DUAL = "dual with a price bound"
_DUAL_CVXPY = f"{_DUAL}; cvxpy on Clarabel agrees"
_CVXPY = "cvxpy on Clarabel with a price bound"

BEST_KNOWN = {
    "horizon-12": BestKnown(0.0368282345711, _DP_MILP_ENUMERATION),
    "horizon-52": BestKnown(0.0811396184033, _DP_MILP),
    "horizon-365": BestKnown(0.0991488057813, _DP_MILP),
    "horizon-2000": BestKnown(0.0999889583589, _DP),
    "noisy-18": BestKnown(0.0208008269202, _DP_MILP_ENUMERATION),
    "noisy-104": BestKnown(0.026179888222, _DP_MILP),
    "noisy-730": BestKnown(0.0281107536487, _DP),
    "cap-8": BestKnown(0.0230078523767, _LP_CBC),
    "cap-24": BestKnown(0.0473661589157, _LP_CBC),
    "cap-104": BestKnown(0.0752680102931, _LP_CBC),
    "cap-365": BestKnown(0.0786714673244, _LP),
    "rounds-12": BestKnown(0.0346221209594, _MILP_CBC),
    "rounds-24": BestKnown(0.0580002835058, _MILP_CBC),
    "rounds-52": BestKnown(0.0792721458696, _MILP_CBC),
    "rounds-104": BestKnown(0.0910397873602, _MILP),
    "batches-6": BestKnown(1.71867782592, _MILP_CBC_SEARCH),
    "batches-16": BestKnown(13.5655079579, _MILP_CBC),
    "batches-52": BestKnown(80.9921438987, _MILP),
    "groups-3": BestKnown(104.468046302, _LP_CBC),
    "groups-20": BestKnown(1012.08172741, _LP_CBC),
    "groups-100": BestKnown(4933.16137586, _LP),
    "rare-30": BestKnown(1.94792351927e-05, _DP_MILP),
    "rare-104": BestKnown(5.76671794769e-05, _DP_MILP),
    "units-24": BestKnown(4736615.89157, _LP_CBC),
    "units-104": BestKnown(7526801.02931, _LP_CBC),
    "people-200": BestKnown(3.11566576444, _DUAL_CVXPY),
    "people-10000": BestKnown(2.95266348496, _DUAL_CVXPY),
    "people-100000": BestKnown(2.96181693183, _DUAL_CVXPY),
    "people-1000000": BestKnown(2.95909763906, _DUAL),
    "parity-200": BestKnown(2.52842181356, _DUAL_CVXPY),
    "parity-10000": BestKnown(2.29664877833, _DUAL_CVXPY),
    "parity-100000": BestKnown(2.3383432521, _DUAL_CVXPY),
    "parity-1000000": BestKnown(2.31990834386, _DUAL),
    "monotone-1000": BestKnown(1.05175707538, _CVXPY),
    "monotone-10000": BestKnown(1.08108194845, _CVXPY),
    "monotone-50000": BestKnown(1.07598231127, _CVXPY),
    "edge-1000": BestKnown(0.00054079695289, _DUAL_CVXPY),
    "edge-100000": BestKnown(0.000564344893864, _DUAL_CVXPY),
}
