"""A scorecard's points are a sum of one CASE expression for each column."""

from guagua_py.data.table.encoders.slots import NumberSlots
from guagua_py.models.exports.sql.columns import SqlColumns
from guagua_py.models.exports.sql.expressions import literal, lookup, total
from guagua_py.models.exports.sql.query import SqlQuery
from guagua_py.models.scorecard import ScorecardModel


def total_points(query: SqlQuery, model: ScorecardModel) -> str:
    columns = SqlColumns(query, model.schema, model.dtype)
    terms = [str(model.base_points)]
    for slots, points_of_slots in zip(model.slots, model.points_of_slots, strict=True):
        points = list(map(str, points_of_slots.tolist()))
        if isinstance(slots, NumberSlots):
            terms.append(slots.lookup_in_sql(columns, points))
        else:
            terms.append(lookup(slots.encoder.sql_numbers(columns), dict(enumerate(points[:-1])), points[-1]))
    return query.named(total(terms))


def margin_of_scorecard(query: SqlQuery, model: ScorecardModel) -> str:
    return f"({literal(model.scale.offset)} - {total_points(query, model)}) / {literal(model.scale.factor)}"
