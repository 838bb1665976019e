"""`to_sql` turns a model's raw scores into the columns that `guagua predict` writes."""

from collections.abc import Sequence
from typing import Any

from guagua_py.errors import ConfigError
from guagua_py.learn.losses import SigmoidSquaredLoss
from guagua_py.models.exports.sql.dialects import dialect_named
from guagua_py.models.exports.sql.expressions import case, clip, literal, total
from guagua_py.models.exports.sql.options import SqlOptions
from guagua_py.models.exports.sql.query import SqlQuery
from guagua_py.models.exports.sql.raw_scores import raw_scores
from guagua_py.models.exports.sql.scorecard import total_points
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.scorecard import ScorecardModel

MAX_BYTES = 16 << 20
_LARGEST_EXPONENT = 700
"""Beyond this, EXP overflows or underflows, which is an error in some engines."""


def to_sql(model: SupervisedPredictor, **settings: Any) -> bytes:
    """The settings are the fields of `SqlOptions`."""
    options = SqlOptions(**settings)
    if model.schema.is_sparse:
        raise ConfigError("a model of LIBSVM rows cannot be exported as sql, which needs columns; use onnx")
    query = SqlQuery(dialect_named(options.dialect), options.table)
    scores = raw_scores(query, model)
    if model.task == "regression":
        outputs = {"prediction": _quantity(query, model, scores[0])}
    elif model.task == "binary":
        outputs = _of_two_classes(query, model, scores[0])
    else:
        outputs = _of_many_classes(query, model, scores, options.all_scores)
    if isinstance(model, ScorecardModel):
        outputs["points"] = total_points(query, model)
    ids = [options.ids] if isinstance(options.ids, str) else options.ids
    columns = [*((name, query.column(name)) for name in dict.fromkeys(ids)), *outputs.items()]
    content = query.select(_with_distinct_names(columns)).encode()
    if len(content) > MAX_BYTES:
        raise ConfigError(
            f"the SQL would take {len(content) / (1 << 20):.1f} MiB, above the limit of {MAX_BYTES >> 20}; "
            "export the model as onnx, or train it with fewer iterations or tree.leaves"
        )
    return content


def _quantity(query: SqlQuery, model: SupervisedPredictor, score: str) -> str:
    quantity = _exp(score) if model.log_link else score
    if not model.schema.exposure:
        return quantity
    exposure = query.column(model.schema.exposure.name, query.dialect.double)
    return f"CASE WHEN {exposure} > 0 THEN {exposure} * {quantity} END"


def _of_two_classes(query: SqlQuery, model: SupervisedPredictor, log_odds: str) -> dict[str, str]:
    negative, positive = map(query.dialect.text, model.schema.classes)
    score = query.named(_sigmoid(log_odds))
    threshold = model.schema.threshold
    is_positive = f"{score} > {literal(0.5)}" if threshold is None else f"{score} >= {literal(threshold)}"
    return {"prediction": case([(is_positive, positive)], negative), "score": score}


def _of_many_classes(
    query: SqlQuery, model: SupervisedPredictor, scores: list[str], all_scores: bool
) -> dict[str, str]:
    classes = model.schema.classes
    has_own_scores = isinstance(model.loss, SigmoidSquaredLoss)
    if has_own_scores:
        scores = [query.named(_sigmoid(score)) for score in scores]
    largest = query.named(f"GREATEST({', '.join(scores)})")
    *labels, last = map(query.dialect.text, classes)
    branches = [(f"{score} >= {largest}", label) for score, label in zip(scores, labels, strict=False)]
    outputs = {"prediction": query.named(case(branches, last))}
    if not has_own_scores and not all_scores:
        return outputs
    if not has_own_scores:
        powers = [query.named(_exp(f"{score} - {largest}")) for score in scores]
        sum_of_powers = query.named(total(powers))
        scores = [f"{power} / {sum_of_powers}" for power in powers]
    return outputs | {f"score_{label}": score for label, score in zip(classes, scores, strict=True)}


def _sigmoid(log_odds: str) -> str:
    return f"1 / (1 + {_exp(f'-{log_odds}')})"


def _exp(exponent: str) -> str:
    return f"EXP({clip(exponent, _LARGEST_EXPONENT)})"


def _with_distinct_names(columns: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Engines ignore the letter case of names, so a later one that is taken gets `_` appended."""
    taken = set()
    distinct = []
    for name, expression in columns:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        distinct.append((name, expression))
    return distinct
