"""Drift is measured against the reference that a model stores, or against one that is counted now."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from guagua_py.analysis.drift.figures import FEWEST_GROUP_ROWS, Drift, above_limit, compare, row_count
from guagua_py.analysis.drift.programs import ChooseBins, CountBins
from guagua_py.config.job import ColumnName, Job
from guagua_py.errors import ConfigError, listing, quoted, suggestion
from guagua_py.models.predictor import Predictor, SupervisedPredictor
from guagua_py.models.reference.bins import Reference, ReferenceBins
from guagua_py.scoring.commands import run_scoring
from guagua_py.scoring.groups import in_natural_order

log = logging.getLogger(__name__)


def measure_drift(
    model: Predictor,
    job: Job,
    reference_job: Job | None = None,
    by: ColumnName | None = None,
    max_psi: float | None = None,
    exempt: Sequence[str] = (),
) -> Drift:
    """Compare the job's input with the input of `reference_job`, or else with the training rows."""
    if not isinstance(model, SupervisedPredictor):
        raise ConfigError(
            f"{model.description} gives no score for a label, so it has no drift; "
            "guagua stats --by compares the periods of any table"
        )
    if max_psi is not None and not max_psi >= 0:
        raise ConfigError(f"--max-psi is {max_psi}, but a PSI is 0 or more; a usual limit is 0.25")
    if exempt and max_psi is None:
        raise ConfigError("--exempt frees a column from a limit; pass --max-psi too")
    exempt = [_feature_named(name, model) for name in exempt]
    reference = _reference_of(model, reference_job)
    program = CountBins(model, reference, by)
    counted = run_scoring(program, job)
    overall = compare(program.bins, np.array(counted["by_bin"]), model.features)
    drift: Drift = {
        "rows": counted["rows"],
        "reference": "given" if reference_job else "training",
        "reference_rows": sum(reference["score"]["rows"]),
        **overall,
        "by": counted.get("by"),
        "groups": {},
        "max_psi": max_psi,
        "above_limit": [],
    }
    for name in in_natural_order(counted.get("by_group", ())):
        own = compare(program.bins, np.array(counted["by_group"][name]), model.features)
        drift["groups"][name] = {"rows": row_count(own["score"]), **own}
    if max_psi is not None:
        drift["above_limit"] = above_limit(drift, max_psi, exempt)
    _warn_of_few_rows(drift)
    return drift


def _reference_of(model: SupervisedPredictor, job: Job | None) -> Reference:
    stored: Any = model.schema.reference
    if not (job or stored):
        raise ConfigError(
            "the model does not hold its training rows' distributions, as those of earlier releases do not; "
            "pass --reference PATH with rows like those that it was trained on"
        )
    model.load_code()
    if not job:
        reference: Reference = stored
        return reference
    chosen: Reference = run_scoring(ChooseBins(model), job)["bins"]
    by_bin = run_scoring(CountBins(model, chosen, None), job)["by_bin"]
    return ReferenceBins(chosen, model.schema).with_rows(np.array(by_bin))


def _feature_named(name: str, model: SupervisedPredictor) -> str:
    for feature in model.features:
        if feature.lower() == name.lower():
            return feature
    raise ConfigError(
        f"--exempt names {quoted(name)}, which is not among the model's features"
        f"{suggestion(name, model.features)}"
    )


def _warn_of_few_rows(drift: Drift) -> None:
    small = [quoted(name) for name, group in drift["groups"].items() if group["rows"] < FEWEST_GROUP_ROWS]
    if drift["rows"]["scored"] < FEWEST_GROUP_ROWS:
        log.warning(f"the input has fewer than {FEWEST_GROUP_ROWS} rows, so its PSI is mostly chance")
    elif small:
        consequence = "" if drift["max_psi"] is None else ", and --max-psi does not apply"
        log.warning(
            f"with fewer than {FEWEST_GROUP_ROWS} rows a PSI is mostly chance{consequence}: {listing(small)}"
        )
