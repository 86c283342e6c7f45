"""Saving a targeting policy as JSON, and reading it back.

    {"format": "forestall-policy", "version": 2,
     "prices": [{"price": 63.09}, {"price": -167.22, "times": "risk"}],
     "variance": {"kind": "given", "a0": 0.25, "a1": 0.25}, "typical_variance": 0.5,
     "gamma": 0.01, "utility": "risk", "budget": 0.3, "min_utility": 0.138}

The keys are the attributes of `Policy`, whose docstring defines s and v. Each of `prices` adds
`price` × `times` (a column or a number, by default 1) to s, or to v if `on` is "variance". With a
`group` column, or a list of them, `price` is a table by group. `variance` and `limits` are spelt as
in an instance file.
"""

import json
from pathlib import Path
from typing import Any

from ..base.atomic import PathLike, replacing
from ..base.errors import InputError, require
from ..models.targeting.constraints import BUILT_IN
from ..models.targeting.policy import Policy, Price
from ..models.targeting.variance import VARIANCE_BOUNDS
from .schema import build, check_version, each, fields_of, of_constraint, of_kind

FORMAT = "forestall-policy"
FORMAT_VERSION = 2  # which added a0 and a1 to a price
MOST_BYTES = 10_000_000


def save_policy(policy: Policy, path: PathLike) -> None:
    """Write a policy. It holds prices, column names and groups' labels, and nobody's record.

    Args:
        policy: What `Design.policy()` gives.
        path: The JSON file. It is replaced whole or not at all.
    """
    require(policy, Policy, "save_policy", "Use design.policy().")
    document = {"format": FORMAT, "version": FORMAT_VERSION, **fields_of(policy)}
    with replacing(path) as draft:
        draft.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def load_policy(path: PathLike) -> Policy:
    """Read a policy that `save_policy` wrote.

    Args:
        path: The JSON file.

    Raises:
        InputError: The file is not a policy, or comes from a later release.
    """
    readers = {
        "prices": each(lambda given: build(Price, given, {})),
        "variance": of_kind(VARIANCE_BOUNDS),
        "limits": each(of_constraint(BUILT_IN)),
    }
    try:
        policy: Policy = build(Policy, _document(Path(path)), readers)
    except InputError as error:
        raise InputError(f"{Path(path).name}: {error}") from error
    return policy


def _document(path: Path) -> dict[str, Any]:
    remedy = "Make one with `forestall solve INSTANCE --policy-out FILE`."
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"a policy may be up to {MOST_BYTES // 10**6} MB. {remedy}")
        document = json.loads(path.read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not a policy in JSON ({error}). {remedy}") from error
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f"this is not a policy. {remedy}")
    check_version(document.pop("version", None), FORMAT_VERSION)
    return document
