"""The paper's two families of examples."""

from bellcert._arguments import number
from bellcert._errors import InputError
from bellcert._sources.model import Model


def two_state(gamma: float, lam: float, actions: int = 1) -> Model:
    """The two-state chain, or with `actions=2` the decision process of Example 1.

    State 0 pays 1 and stays with probability p = (4γ − 1)/(3γ). State 1 pays τ = 1 − (1 − γ)^λ
    and absorbs. The second action stays put and pays nothing. With H = 1/(1 − γ),

        V*(1) = τH,    V*(0) = τH + ¾·H^(1−λ),    Q*(x, 1) = γV*(x),
        σ = ¼·√(4γ − 1)·H^(½−λ),    ν = ¾·Hσ.

    So λ tunes the difficulty: λ = 0 is the worst case ν ~ H^(3/2), and at λ = 3/2 ν is bounded.
    """
    gamma, lam = number(gamma, "gamma", 0.25, 1, strict=True), number(lam, "lam", 0)
    if actions not in (1, 2):
        raise InputError(f"actions must be 1 (the chain) or 2 (Example 1), not {actions!r}.")
    p, tau = (4 * gamma - 1) / (3 * gamma), 1 - (1 - gamma) ** lam
    rows = [(0, 0, 0, p, 1.0), (0, 0, 1, 1 - p, 1.0), (1, 0, 1, 1.0, tau)]
    if actions == 2:
        rows += [(0, 1, 0, 1.0, 0.0), (1, 1, 1, 1.0, 0.0)]
    state, action, successor, probability, reward = zip(*rows, strict=True)
    return Model.from_outcomes(
        state, action if actions == 2 else None, successor, probability, reward
    )
