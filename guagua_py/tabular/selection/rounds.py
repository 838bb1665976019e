"""One more round of the survey brings the sample from which the columns are chosen."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from guagua_py.data.table.schema import Schema
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.tabular.dataset import TrainingRows
from guagua_py.tabular.selection import choice
from guagua_py.tabular.selection.dropping import described_as_dropped, without_columns
from guagua_py.tabular.survey import SurveyResult, TableSurvey


class SelectionRounds(TableSurvey):
    selects_own_columns = False
    """If this is true, the program's own code sees to `select.top`, and the survey drops no column."""

    @abstractmethod
    def surveyed_rows(self, data: Any, schema: Any, share: float = 1.0) -> Iterator[TrainingRows]: ...

    def _columns_to_drop(self, result: SurveyResult, context: MasterContext) -> list[str]:
        top = self.job.select.top
        if not top or self.selects_own_columns:
            return []
        columns = Schema.from_value(result["columns"])
        if len(columns.mean) + len(columns.categories) <= top:
            return []
        share = choice.sample_share(columns, result["_facts"]["rows"]["train"])
        message = {"schema": {"columns": result["columns"], "_plan": result["_plan"]}, "share": share}
        blocks = context.round(self._sample_for_selection, message, self._join_selection_samples)
        return choice.dropped_columns(columns, blocks or [], self.job)

    def _sample_for_selection(self, data: Any, message: dict[str, Any], context: WorkerContext) -> list[Any]:
        blocks = self.surveyed_rows(data, message["schema"], message["share"])
        return [choice.sample_of(rows) for rows in blocks if rows.weights.any()]

    def _join_selection_samples(self, left: list[Any], right: list[Any]) -> list[Any]:
        return left + right


def after_dropping(result: SurveyResult, names: list[str]) -> SurveyResult:
    if not names:
        return result
    narrowed = result.copy()
    narrowed["columns"] = without_columns(Schema.from_value(result["columns"]), set(names)).as_value()
    narrowed["_descriptions"] = described_as_dropped(result["_descriptions"], set(names))
    return narrowed
