"""Two rounds over the raw sample make a model's reference: one chooses the bins, and one counts."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from guagua_py.arrays import Array
from guagua_py.models.loading import MODEL_CLASSES, model_from_bytes
from guagua_py.models.predictor import Predictor, SupervisedPredictor
from guagua_py.models.program_model import ProgramModel
from guagua_py.models.reference.bins import ReferenceBins, choose_bins, rows_for_edges
from guagua_py.models.reference.values import RowValues
from guagua_py.models.report.distributions import DistributionDetails, SumsByBin, distribution_details
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.tabular.dataset_builder import used_features
from guagua_py.tabular.reference.sample import RawSample, sampled_shares, subset_rows
from guagua_py.tabular.table_program import TableProgram


class _Opened(NamedTuple):
    message: dict[str, Any]
    model: SupervisedPredictor
    bins: ReferenceBins | None


class ReferenceRounds(TableProgram):
    """The saved model itself scores the sample, so a search's winner gets what it would get alone."""

    _last_opened: _Opened | None = None

    @abstractmethod
    def make_model(self, state: Any) -> Predictor: ...

    def _add_reference(self, model: Predictor, state: Any, context: MasterContext) -> DistributionDetails:
        """Put the reference in the model's schema, and return what the report shows of the same counts."""
        is_learner = self._layout_of_search is not None  # the search does this for the model that it saves
        if is_learner or not isinstance(model, SupervisedPredictor):
            return {}
        # A state may be much larger than its model, but a file holds no code.
        is_built_in = type(model) in MODEL_CLASSES and not isinstance(model, ProgramModel)
        message = {"file": model.to_bytes()} if is_built_in else {"state": state}
        rows = subset_rows(self.row_counts)
        share = rows_for_edges(model.schema) / rows["train"]
        picked = context.round(self._pick_rows_for_edges, message | {"share": share}, self._join_blocks)
        if not picked:  # a program's own `prepare` has kept no sample
            return {}
        chosen = choose_bins(RowValues.joined(picked), model.schema)
        sums: SumsByBin = context.round(self._sum_by_bin, message | {"bins": chosen})
        bins = ReferenceBins(chosen, model.schema)
        model.schema = replace(model.schema, reference=dict(bins.with_rows(sums["train"])))
        is_sample = min(sampled_shares(self.row_counts).values()) < 1
        return distribution_details(bins, sums, model.schema, is_sample)

    def _pick_rows_for_edges(self, data: Any, message: dict[str, Any], context: WorkerContext) -> list[Any]:
        sample: RawSample | None = getattr(data, "raw_sample", None)
        if not sample:
            return []
        model = self._opened(message).model
        picked = []
        for rows in sample.rows_of("train"):
            chosen = np.flatnonzero(rows.draws < message["share"])
            if len(chosen):
                features = used_features(rows.features.take(chosen), self.layout, model.schema)
                picked.append(list(RowValues.of(model, features)))
        return picked

    def _sum_by_bin(self, data: Any, message: dict[str, Any], context: WorkerContext) -> dict[str, Array]:
        _, model, bins = self._opened(message)
        assert bins
        sums: dict[str, Array] = {subset: np.zeros(bins.count, np.int64) for subset in ("train", "test")}
        sums |= {name: np.zeros(bins.count) for name in ("weights", "labels")}
        has_weights = self.layout.with_role("weight") is not None
        for subset in ("train", "test"):
            for features, targets, weights, _ in data.raw_sample.rows_of(subset):
                of_rows = bins.of_rows(
                    RowValues.of(model, used_features(features, self.layout, model.schema))
                )
                counts = bins.sums(of_rows)
                sums[subset] += counts
                if subset == "train":
                    sums["weights"] += bins.sums(of_rows, weights) if has_weights else counts
                    sums["labels"] += bins.sums(of_rows, weights * targets)
        return sums

    def _opened(self, message: dict[str, Any]) -> _Opened:
        """Opening the model takes longer than scoring a shard's sample, so a worker does it once a round."""
        opened = self._last_opened
        if opened and opened.message is message:
            return opened
        model = model_from_bytes(message["file"]) if "file" in message else self.make_model(message["state"])
        assert isinstance(model, SupervisedPredictor)
        bins = ReferenceBins(message["bins"], model.schema) if "bins" in message else None
        opened = self._last_opened = _Opened(message, model, bins)
        return opened
