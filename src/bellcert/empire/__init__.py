"""Instance-dependent confidence bounds and early stopping, as published.

Xia, Khamaru, Wainwright and Jordan (2023), "Instance-Dependent Confidence and Early Stopping for
Reinforcement Learning", JMLR 24. Numbers such as (14) in this package are that paper's equations.
"""

from bellcert.empire._algorithm import evaluate, optimize
from bellcert.empire._empirical import Empirical
from bellcert.empire._estimator import AsPrinted, Contract, Estimator, Fit
from bellcert.empire._plug_in import PlugIn
from bellcert.empire._population import Complexity, complexity, printed_steps, stopping_bound
from bellcert.empire._problem import Problem
from bellcert.empire._root_sa import RootSA
from bellcert.empire._sampler import Sweeps
from bellcert.empire._samples import Samples
from bellcert.empire._theorems import Stop
from bellcert.empire._two_state import two_state
from bellcert.empire._variance_reduced import VarianceReduced

__all__ = [
    "AsPrinted",
    "Complexity",
    "Contract",
    "Empirical",
    "Estimator",
    "Fit",
    "PlugIn",
    "Problem",
    "RootSA",
    "Samples",
    "Stop",
    "Sweeps",
    "VarianceReduced",
    "complexity",
    "evaluate",
    "optimize",
    "printed_steps",
    "stopping_bound",
    "two_state",
]
