"""The rounds that turn scored rows into metrics, for training and for `guagua evaluate`."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from guagua_py.learn import metrics, score_histogram
from guagua_py.learn.network.architecture import Network
from guagua_py.learn.network.engines import Scored
from guagua_py.program import MasterContext, Program, WorkerContext


class Judging(Program):
    @abstractmethod
    def scored(self, data: Any, subject: Any) -> Iterator[Scored]:
        """The shard's rows that are to be judged. `subject` is what `judge` was given."""

    @abstractmethod
    def judged(self) -> tuple[str, Network]:
        """The task and the network."""

    def judge(self, context: MasterContext, subject: Any) -> metrics.Summary | None:
        summary: metrics.Summary | None = context.round(self.summarise, subject, self.merge_summaries)
        if summary and self.judged()[0] == "binary":
            while bins := score_histogram.crowded_bins(summary["rankings"][0]):
                closer = context.round(
                    self.look_closer, {"subject": subject, "bins": bins}, self.merge_rankings
                )
                summary["rankings"] = [score_histogram.refined(summary["rankings"][0], bins, closer)]
        return summary

    def summarise(self, data: Any, subject: Any, context: WorkerContext) -> metrics.Summary | None:
        (task, network), summary = self.judged(), None
        for _, logits, targets, row_weights in self.scored(data, subject):
            summary = metrics.merge(
                summary, metrics.summarise(task, logits, network.outputs(logits), targets, row_weights)
            )
        return summary

    def merge_summaries(self, left: metrics.Summary, right: metrics.Summary) -> metrics.Summary | None:
        return metrics.merge(left, right)

    def look_closer(
        self, data: Any, message: dict[str, Any], context: WorkerContext
    ) -> score_histogram.Ranking | None:
        closer = None
        for _, logits, targets, row_weights in self.scored(data, message["subject"]):
            within = score_histogram.falls_within(logits[0], message["bins"])
            closer = score_histogram.merge(
                closer,
                score_histogram.rank(
                    logits[0, within], targets[within] == 1, row_weights[within].astype(float)
                ),
            )
        return closer

    def merge_rankings(
        self, left: score_histogram.Ranking, right: score_histogram.Ranking
    ) -> score_histogram.Ranking:
        return score_histogram.merge(left, right)
