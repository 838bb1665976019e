"""Logistic and linear regression: networks without a hidden layer, fitted to their optimum."""

from collections.abc import Sequence

from guagua_py.data.files.input_files import InputFile
from guagua_py.errors import ConfigError
from guagua_py.programs.nn.program import NeuralNetwork


class _Regression(NeuralNetwork):
    usual_rule, usual_initializer = "lbfgs", "zeros"
    tasks: tuple[str, ...]

    def configure(self, files: Sequence[InputFile]) -> None:
        job = self.job
        if job.model.hidden:
            raise ConfigError(f"{job.program} has no hidden layer; leave model.hidden out, or use program=nn")
        if job.model.task not in ("auto", *self.tasks):
            raise ConfigError(
                f"model.task is {job.model.task}, but {job.program} is for {' or '.join(self.tasks)}"
            )
        super().configure(files)


class Logistic(_Regression):
    tasks = ("binary", "multiclass")
    l2_times_rows = 1.0
    _only_classes = True


class Linear(_Regression):
    tasks = ("regression",)
    l2_times_rows = 0.0

    def first_rate(self) -> float:
        """The curvature can reach the number of standardised inputs, and plain descent diverges beyond it."""
        rate = super().first_rate()
        if self.job.update.rate or self.rule_name not in ("sgd", "momentum", "nesterov"):
            return rate
        return min(rate, 1 / min(self.columns.input_count, 1000))
