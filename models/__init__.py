"""Immutable, validated problems, their constraints and their results."""

from ..base.errors import InputError, Refusal
from ..tables.table import Table
from .language.affine import Affine
from .language.constraint import Constraint, NativeConstraint, NativeRule, Rule
from .language.expression import Expression, concatenate
from .language.relation import Relation, either, implies
from .one_time import OneTimeAllocation
from .over_time.chain import Chain
from .over_time.constraints import (
    BenefitParity,
    Blackout,
    FundingRelease,
    GroupCap,
    GroupFloor,
    MaxRounds,
    MinBatch,
    Ramp,
    SetupCost,
    StepCap,
    StepFloor,
    TreatmentCap,
    TreatmentFloor,
    TreatmentParity,
    WholeTreatments,
)
from .over_time.group import Group
from .over_time.plan import Plan
from .over_time.population import Population
from .over_time.priors import BetaPrior, DiscretePrior, MixturePrior, Prior, ScipyPrior
from .over_time.problem import OverTimeAllocation
from .over_time.progress import Progress
from .over_time.rates import Rates
from .over_time.scenario import Scenario
from .over_time.scored import ScoreModel
from .over_time.signal import Signal
from .over_time.totals import Totals
from .over_time.treatment import Treatment
from .over_time.utilities import CustomUtility, Eligibility, Prevention, Utility
from .over_time.view import OverTimeView
from .result import Result, Status
from .targeting.constraints import (
    GroupBudget,
    GroupRate,
    Moment,
    RateParity,
    UtilityParity,
    VarianceCap,
)
from .targeting.design import Design
from .targeting.limits import Bounds, Eligible, Guaranteed, Ineligible
from .targeting.policy import Policy
from .targeting.problem import LearningTargeting
from .targeting.shape import Monotone, SlopeLimit
from .targeting.variance import (
    BaselineRisk,
    BinaryOutcome,
    BoundedOutcome,
    GivenVariances,
    PilotVariances,
)
from .targeting.view import TargetingView
from .trial.design import TrialDesign
from .trial.problem import OverTimeTrial
from .trial.view import TrialView

__all__ = [
    "Affine",
    "BaselineRisk",
    "BenefitParity",
    "BetaPrior",
    "BinaryOutcome",
    "Blackout",
    "BoundedOutcome",
    "Bounds",
    "Chain",
    "Constraint",
    "CustomUtility",
    "Design",
    "DiscretePrior",
    "Eligibility",
    "Eligible",
    "Expression",
    "FundingRelease",
    "GivenVariances",
    "Group",
    "GroupBudget",
    "GroupCap",
    "GroupFloor",
    "GroupRate",
    "Guaranteed",
    "Ineligible",
    "InputError",
    "LearningTargeting",
    "MaxRounds",
    "MinBatch",
    "MixturePrior",
    "Moment",
    "Monotone",
    "NativeConstraint",
    "NativeRule",
    "OneTimeAllocation",
    "OverTimeAllocation",
    "OverTimeTrial",
    "OverTimeView",
    "PilotVariances",
    "Plan",
    "Policy",
    "Population",
    "Prevention",
    "Prior",
    "Progress",
    "Ramp",
    "RateParity",
    "Rates",
    "Refusal",
    "Relation",
    "Result",
    "Rule",
    "Scenario",
    "ScipyPrior",
    "ScoreModel",
    "SetupCost",
    "Signal",
    "SlopeLimit",
    "Status",
    "StepCap",
    "StepFloor",
    "Table",
    "TargetingView",
    "Totals",
    "Treatment",
    "TreatmentCap",
    "TreatmentFloor",
    "TreatmentParity",
    "TrialDesign",
    "TrialView",
    "Utility",
    "UtilityParity",
    "VarianceCap",
    "WholeTreatments",
    "concatenate",
    "either",
    "implies",
]
