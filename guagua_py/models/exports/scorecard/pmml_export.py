"""A scorecard is exported as PMML's own `Scorecard`, whose reason codes are the columns' names."""

from collections.abc import Iterator

from guagua_py.data.table.encoders.one_hot import OneHotEncoder
from guagua_py.data.table.encoders.slots import CategorySlots
from guagua_py.models.card.description import CardColumn
from guagua_py.models.exports.pmml_document import NUMBER, TEXT, Expression, PmmlDocument
from guagua_py.models.exports.xml_text import element, escaped
from guagua_py.models.scorecard import ScorecardModel

REASONS = 4

_BASELINE = -0.5
"""An engine also gives reasons that cost nothing. Below this, only a column with negative points is one."""


def to_pmml(model: ScorecardModel) -> bytes:
    model.check_has_columns()
    document = PmmlDocument(
        model,
        "Scorecard",
        functionName="regression",
        initialScore=str(model.base_points),
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineScore=str(_BASELINE),
        baselineMethod="neutral",
    )
    body = document.body
    with body.within("Characteristics"):
        for column, slots in zip(model.card, model.slots, strict=True):
            if isinstance(slots, CategorySlots):
                predicates = _category_predicates(document, column, slots.encoder)
            else:
                predicates = _number_predicates(document, column)
            name = column.name
            with body.within("Characteristic", name=name, reasonCode=name, baselineScore=_BASELINE):
                for number, predicate in predicates:
                    body.add(element("Attribute", predicate, partialScore=column.bins[number].points))
    _add_outputs(document, model)
    return document.to_bytes()


def _number_predicates(document: PmmlDocument, column: CardColumn) -> Iterator[tuple[int, str]]:
    """Yield bins with their predicates. The first that holds counts."""
    document.number_field(column.name)
    yield column.missing_bin, element("SimplePredicate", field=column.name, operator="isMissing")
    for end, number in zip(column.ends, column.bin_of_range, strict=False):
        yield number, element("SimplePredicate", field=column.name, operator="lessOrEqual", value=end)
    yield column.bin_of_range[-1], element("True")


def _category_predicates(
    document: PmmlDocument, column: CardColumn, encoder: OneHotEncoder
) -> Iterator[tuple[int, str]]:
    bins = column.bin_of_category
    by_spelling = {spelling: bins[slot] for spelling, slot in encoder.likely_spellings.items()}
    field = document.category_field(column.name, by_spelling, bins[-1])
    for number in range(len(column.bins)):
        yield number, element("SimplePredicate", field=field, operator="equal", value=number)


def _add_outputs(document: PmmlDocument, model: ScorecardModel) -> None:
    """An output may only use those before it, so the points come first."""
    name = document.add_output("points", feature="predictedValue", **NUMBER)
    points = Expression(element("FieldRef", field=name))
    above_even = document.apply("-", points, model.scale.offset)
    odds = document.apply("exp", document.apply("/", above_even, model.scale.factor))
    score = document.apply("/", 1.0, document.apply("+", odds, 1.0))
    document.add_output("score", score.xml, feature="transformedValue", **NUMBER)
    negative, positive = (
        Expression(element("Constant", escaped(label), dataType="string")) for label in model.schema.classes
    )
    is_positive = document.apply("lessOrEqual", points, float(model.cutoff_points))
    prediction = document.apply("if", is_positive, positive, negative)
    document.add_output("prediction", prediction.xml, feature="transformedValue", **TEXT)
    for rank in range(1, REASONS + 1):
        document.add_output(f"reason_{rank}", feature="reasonCode", rank=str(rank), **TEXT)
