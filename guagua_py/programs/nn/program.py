"""The program `nn` trains a dense network. It joins an engine, a strategy and an optimizer."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.config.job import LOG_LINK_LOSSES, QUANTITY_LOSSES
from guagua_py.errors import listing
from guagua_py.filenames import MODEL_FILE
from guagua_py.learn import importance, kernels
from guagua_py.learn.losses import Loss
from guagua_py.learn.metrics import METRIC_NAMES
from guagua_py.learn.network.architecture import Activation, Head, Network, from_tiles, to_tiles
from guagua_py.learn.network.engines import Block, DenseEngine, Engine, SparseEngine
from guagua_py.learn.network.local_training import FusedTrainer, Trainer
from guagua_py.learn.optimizers.chain import Penalty
from guagua_py.learn.optimizers.schedules import cosine_share
from guagua_py.programs.nn import averaging_strategy, optimizer, settings
from guagua_py.programs.nn.gradient_strategy import GradientStrategy
from guagua_py.programs.nn.state import SUBSETS, TRAIN, LossTotal, NetworkState, row_weights_of
from guagua_py.programs.nn.strategy import Strategy

MAX_WEIGHTS = 1 << 30

# A sparse block's gradient can be as large as the model, so sparse blocks and shards are large too.
_SPARSE_BLOCK_TEXT_BYTES = 16 << 20
_MAX_SPARSE_BLOCK_ROWS = 1 << 16
_SPARSE_SHARDS = 16

_COPIES_ON_THE_MASTER = 6
_COPIES_PER_THREAD = 3

log = logging.getLogger(__name__)


class NeuralNetwork(gg.SupervisedProgram):
    declared_keys: tuple[str, ...] = (
        "model.preset",
        "model.hidden",
        "model.activation",
        "model.loss",
        "model.flat_spot",
        "model.l1",
        "model.l2",
        "model.dropout",
        "model.initializer",
        "model.init",
        "update",
        "local",
    )
    standardizes_label = True

    default_optimizer = "rprop"
    default_initializer = "glorot"
    default_l2_times_rows = 10.0
    stop_metrics = tuple(METRIC_NAMES)

    _inherited_hidden: tuple[int, ...] | None = None

    def configure(self, files: Sequence[Any]) -> None:
        settings.check(self.job)
        optimizer.check(self.job, self.optimizer_name)
        self.check_loss()
        if self.job.stop.metric not in (None, "error", *self.stop_metrics):
            raise gg.ConfigError(
                f"stop.metric is {self.job.stop.metric!r}; use error, {listing(self.stop_metrics)}, "
                "which are measured on the validation rows"
            )
        if self.job.model.init:
            model = self._initial_model()
            self.inherit_encoding(model)
            if isinstance(model, gg.Model):
                self._inherited_hidden = model.network.sizes[1:-1]
        super().configure(files)
        if self.input_is_sparse:
            self.usual_shards = _SPARSE_SHARDS
        kernels.choose()  # a wrong GUAGUA_KERNEL is refused before any worker loads

    def check_loss(self) -> None:
        loss = self.job.model.loss
        if loss in QUANTITY_LOSSES:
            programs = "linear or gbdt" if loss in LOG_LINK_LOSSES else "gbdt"
            raise gg.ConfigError(
                f"a network has no model.loss={loss}; use log or squared, or program={programs}"
            )

    def replicas(self, input_bytes: int) -> int | None:
        if self.job.update.strategy == "gradient":
            return None
        count = averaging_strategy.default_replicas(input_bytes)
        if self.is_tuned:
            count = settings.tuned_replicas(input_bytes, count)
        return self.job.local.replicas or count

    def fingerprint(self) -> str:
        if self.input_is_sparse:
            return SparseEngine.fingerprint()
        notice = kernels.why_only_numpy()
        if notice and self.job.model.dtype == "float32":
            log.warning(notice)
        return kernels.choose(self.job.model.dtype).fingerprint

    def survey(self, context: gg.MasterContext) -> Any:
        self.schema = super().survey(context)
        count = self.network.weight_count
        if count > MAX_WEIGHTS:
            raise gg.ConfigError(f"model.hidden makes {count:,} weights, and the limit is {MAX_WEIGHTS:,}")
        return self.schema

    @property
    def is_tuned(self) -> bool:
        return self.job.model.preset == "tuned"

    @property
    def optimizer_name(self) -> str:
        return optimizer.choose(self.job, self.default_optimizer)

    def forecast_memory(self, inputs: int, outputs: int, threads: int) -> tuple[int, int]:
        """Return the count of the weights, and about how many bytes all processes need for them."""
        sizes = self._layer_sizes(inputs, outputs)
        count = Network(sizes, Activation.RELU, Head.LINEAR_SQUARED).weight_count
        copies = _COPIES_ON_THE_MASTER + optimizer.copies_of_the_weights(self.optimizer_name)
        copies += _COPIES_PER_THREAD * threads
        return count, count * copies * np.dtype(self.job.model.dtype).itemsize

    @cached_property
    def network(self) -> Network:
        model = self.job.model
        outputs = len(self.columns.classes) if self.columns.task == "multiclass" else 1
        sizes = self._layer_sizes(self.columns.input_count, outputs)
        return Network(sizes, Activation[model.activation.upper()], self.head, model.flat_spot)

    @cached_property
    def training(self) -> settings.TrainingSettings:
        inputs, *_, outputs = self.network.sizes
        table = settings.TableShape(inputs, outputs, self.input_is_sparse)
        rows = self.row_counts["train"] * self.job.input.record_scale
        return settings.for_training(self.job, table, rows, self.columns.task, self.optimizer_name)

    @property
    def head(self) -> Head:
        return _head_for(self.columns.task, self.job.model.loss)

    @cached_property
    def loss(self) -> Loss:
        return self.network.loss

    @cached_property
    def engine(self) -> Engine:
        if self.input_is_sparse:
            return SparseEngine(self.network, self.sparse_block_rows)
        return DenseEngine(self.network, self.job.model.dtype)

    @property
    def sparse_block_rows(self) -> int:
        return min(_MAX_SPARSE_BLOCK_ROWS, self.rows_in(_SPARSE_BLOCK_TEXT_BYTES))

    @property
    def unsampled_rows(self) -> int:
        return (self.row_counts["train"] + self.row_counts["sampled_out"]) * self.job.input.record_scale

    @property
    def l2_strength(self) -> float:
        given = self.job.model.l2
        if given is not None:
            return given
        return (
            0.0
            if self.is_tuned and self.training.weight_decay
            else self.default_l2_times_rows / self.unsampled_rows
        )

    @property
    def label_unit(self) -> float:
        """The loss measures the label in this unit."""
        return self.columns.target_scale if self.standardizes_label else 1.0

    @property
    def preconditioner(self) -> Array | None:
        """L-BFGS takes this as its first guess at the inverse Hessian."""
        return None

    @cached_property
    def strategy(self) -> Strategy:
        job = self.job
        rows = self.unsampled_rows
        biases = self.network.bias_positions()
        # A regression learns its label in standard deviations, and L1, unlike L2, is not free of the unit.
        l1 = Penalty(job.model.l1 / self.label_unit, biases)
        l2 = Penalty(self.l2_strength, biases)
        training = self.training
        inputs, units, *_ = self.network.sizes
        scaled_layer = (inputs, units) if training.scale_inputs else None
        chain = optimizer.build(
            job,
            self.optimizer_name,
            self.named_code,
            l1,
            l2,
            self.preconditioner,
            training.weight_decay,
            scaled_layer,
        )
        if job.update.strategy == "gradient":
            return GradientStrategy(job, self.engine, chain, rows, training.dropout)
        return averaging_strategy.AveragingStrategy(
            job, self.engine, chain, rows, self._trainer(chain), training.batch_size, training.epochs
        )

    def packing(self) -> gg.Packing:
        by_rows = [self.strategy.picks_rows_of(subset) for subset in SUBSETS]
        return gg.Packing(
            self.pack, self.engine.block_rows, self.unpack, [type(self.engine).__name__, by_rows]
        )

    @property
    def working_bytes(self) -> int:
        inputs, *_, outputs = self.network.sizes
        return self.forecast_memory(inputs, outputs, threads=1)[1]

    def pack(self, rows: gg.TrainingRows) -> Block:
        targets = self.columns.standardize_targets(rows.targets)
        return self.engine.pack(rows, targets, rows.weights, self.strategy.picks_rows_of(rows.subset))

    def unpack(self, block: Block) -> tuple[Array, Array, Array]:
        """Return dense rows, among which the last tile's padding has the weight zero."""
        assert isinstance(self.engine, DenseEngine)
        columns = from_tiles(self.engine.tiles(block))
        return columns[:-2].T, columns[-2], columns[-1]

    def start(self, context: gg.MasterContext) -> NetworkState:
        if self.job.update.strategy != "gradient":
            label_counts = context.round(self.count_labels)
            replicas = self.job.local.replicas or (1 if self.is_tuned else None)
            for warning in averaging_strategy.replica_warnings(label_counts, replicas):
                log.warning(warning)
        weights = self.first_weights()
        state: NetworkState = {
            "weights": weights,
            "rule": self.strategy.optimizer.init(weights),
            "rate": self._full_rate,
            "lowest": None,
            "first_error": None,
        }
        self.strategy.start(state)
        return state

    def count_labels(self, data: gg.Dataset, message: None, context: gg.WorkerContext) -> dict[str, Array]:
        return {str(context.shard): data.label_counts}

    def first_rate(self) -> float:
        return optimizer.first_rate(self.job, self.optimizer_name)

    def first_weights(self) -> Array:
        model = self.job.model
        if model.init:
            return self._initial_model().weights.astype(model.dtype)
        initializer = self.default_initializer if model.initializer == "auto" else model.initializer
        return self.network.initial_weights(self.job.seed, model.dtype, initializer, self.member)

    def broadcast(self, state: NetworkState) -> Any:
        return self.strategy.broadcast(state)

    def compute(self, data: gg.Dataset, state: Any, context: gg.WorkerContext) -> Any:
        return self.strategy.compute(data, state, context)

    def combine(self, left: Any, right: Any) -> Any:
        return self.strategy.combine(left, right)

    def iteration_errors(self, state: Any, total: Any, context: gg.MasterContext) -> dict[str, float | None]:
        return self._reported_errors(total or state["known"], state, context)

    def update(self, state: NetworkState, total: Any, context: gg.MasterContext) -> NetworkState:
        total = total or state["known"]
        following = state.copy()
        row_weight = float(total["row_weights"][TRAIN])
        if row_weight:  # a sample may be empty
            self._note_error(
                following, self._in_label_units(float(total["losses"][TRAIN]) / row_weight), context
            )
            self._step(following, total, context)
        if self.job.horizon:
            following["rate"] = self._full_rate * cosine_share(context.iteration, self.job.horizon)
        else:
            following["rate"] *= self.job.update.decay
        return following

    def scoring_state(self, state: NetworkState) -> Array:
        return state["weights"]

    def scored_blocks(
        self, data: gg.Dataset, subset: str, state: Array, context: gg.WorkerContext
    ) -> Iterator[tuple[Array, Array, Array]]:
        for block in data.stored[subset]:
            for logits, targets, weights in self.engine.scores(state, block):
                yield logits.T, targets, weights

    def measure_errors(self, state: Any, context: gg.MasterContext) -> dict[str, float | None]:
        return self._reported_errors(context.round(self.sum_losses, state["weights"]), state, context)

    def sum_losses(self, data: gg.Dataset, weights: Array, context: gg.WorkerContext) -> LossTotal:
        losses = [self.engine.loss(weights, data.stored[subset]) for subset in SUBSETS]
        return {"losses": np.array(losses), "row_weights": row_weights_of(data)}

    def make_model(self, state: Any) -> gg.Predictor:
        return gg.Model(self.columns, self.network, state["weights"])

    def summarize(self, state: NetworkState, context: gg.MasterContext) -> dict[str, Any]:
        entries = super().summarize(state, context)
        self._warn_of_a_poor_end(state, entries["train_error"] or 0, context.iteration)
        entries["rule"] = self.optimizer_name
        entries["best_train_error"] = state["lowest"]["error"] if state["lowest"] else None
        entries["kernel"] = "+".join(sorted(context.round(self.count_kernels)))
        if self.is_tuned:
            entries["network"] = self._chosen_settings(replicas=len(context.round(self.count_labels)))
        return entries

    def count_kernels(self, data: gg.Dataset, message: None, context: gg.WorkerContext) -> dict[str, int]:
        return {self.engine.kernel.name: 1}

    def column_importance(self, state: NetworkState, context: gg.MasterContext) -> dict[str, float]:
        """Shuffle the columns in tiles, where the kernel takes them without a copy."""
        spans = self.columns.spans
        rows = self.sample_test_rows(
            importance.affordable_rows(len(spans), self.network.weight_count), context
        )
        if not rows:
            return {}
        tiles = to_tiles(rows.inputs.T, rows.targets[None], rows.weights[None])
        shuffled = to_tiles(rows.inputs[importance.shuffled_order(len(rows.weights), self.job.seed)].T)
        summed_loss = partial(self.engine.kernel.run, self.network, state["weights"])
        rises = importance.loss_rises(tiles, shuffled, spans, summed_loss)
        row_weight = float(rows.weights.sum())
        return {name: self._in_label_units(rise / row_weight) for name, rise in rises.items()}

    def _layer_sizes(self, inputs: int, outputs: int) -> tuple[int, ...]:
        hidden = self._inherited_hidden
        if hidden is None:
            hidden = settings.hidden_layers(
                self.job, settings.TableShape(inputs, outputs, self.input_is_sparse)
            )
        return inputs, *hidden, outputs

    @property
    def _full_rate(self) -> float:
        return self.first_rate() * (self.strategy.training_rows if self.job.update.summed else 1)

    def _trainer(self, chain: gg.Rule) -> Trainer:
        training = self.training
        common = self.engine, chain, training.dropout, training.average_steps, self.unsampled_rows
        fused = optimizer.fused(self.job, self.optimizer_name, self.l2_strength, training.weight_decay)
        if fused and self.engine.kernel.name != "numpy":
            return FusedTrainer(*common, self.network, fused)
        return Trainer(*common)

    def _chosen_settings(self, replicas: int) -> dict[str, Any]:
        job = self.job
        inputs, *hidden, _ = self.network.sizes
        chosen = {
            "inputs": inputs,
            "hidden": hidden,
            "l2": self.l2_strength,
            "rate": self.first_rate(),
            "schedule": job.update.schedule,
            "replicas": replicas,
            **self.training._asdict(),
        }
        if job.update.strategy == "gradient":
            chosen |= dict.fromkeys(("replicas", "batch_size", "epochs", "average_steps"))
        elif job.local.steps:
            chosen["epochs"] = None
        return chosen

    def _initial_model(self) -> gg.Model | gg.GlmModel:
        wanted = self.job.model
        model = gg.load_model(str(wanted.init))
        if isinstance(model, gg.GlmModel):
            raise gg.ConfigError(
                f"model.init is {model.description}; set program=linear and model.loss={model.log_link}"
            )
        if not isinstance(model, gg.Model):
            raise gg.ConfigError(f"model.init is {model.description}, which has no network to start from")
        hidden = list(model.network.sizes[1:-1])
        if wanted.hidden != "auto" and hidden != list(wanted.hidden):
            raise gg.ConfigError(
                f"model.init has the hidden layers {hidden}, and this job {list(wanted.hidden)}; "
                f"set model.hidden={hidden}, or start from another model"
            )
        activation = model.network.activation.name.lower()
        if hidden and activation != wanted.activation:
            raise gg.ConfigError(f"model.init has {activation} units; set model.activation={activation}")
        return model

    def _note_error(self, state: NetworkState, error: float, context: gg.MasterContext) -> None:
        lowest = state["lowest"]
        if not lowest:
            state["first_error"] = error
        if not lowest or error < lowest["error"]:
            lowest = {"error": error, "iteration": context.iteration, "weights": state["weights"]}
            state["lowest"] = lowest
        if self.job.update.strategy != "gradient":
            context.report(best_train_error=lowest["error"])

    def _step(self, state: NetworkState, total: Any, context: gg.MasterContext) -> None:
        def round_at(weights: Array) -> Any:
            return context.round(self.compute, weights, self.combine)

        try:
            with np.errstate(over="ignore", invalid="ignore"):
                self.strategy.step(state, total, context, round_at)
        except FloatingPointError:
            raise self._diverged(state, context) from None
        if not np.isfinite(state["weights"]).all():
            raise self._diverged(state, context)

    def _reported_errors(
        self, total: LossTotal, state: NetworkState, context: gg.MasterContext
    ) -> dict[str, float | None]:
        if not math.isfinite(total["losses"][TRAIN]):
            raise self._diverged(state, context)
        losses = dict(zip(SUBSETS, total["losses"].tolist(), strict=True))
        weights = dict(zip(SUBSETS, total["row_weights"].tolist(), strict=True))
        means = self.mean_errors(losses, weights)
        return {name: None if loss is None else self._in_label_units(loss) for name, loss in means.items()}

    def _in_label_units(self, mean_loss: float) -> float:
        return self.network.error(mean_loss) * self.label_unit**2

    def _warn_of_a_poor_end(self, state: NetworkState, error: float, iterations: int) -> None:
        first_error = state["first_error"]
        if not state["lowest"] or first_error is None:
            if iterations and not self.job.stop.is_early:
                log.warning("every sample was empty, so the model is untrained; raise update.batch_fraction")
            return
        # A small sample's lowest error is luck.
        earlier = first_error if self.job.update.batch_fraction < 1 else state["lowest"]["error"]
        if error > 1.5 * earlier + first_error / 20:
            log.warning(
                f"the training error has risen from {earlier:.4g} to {error:.4g}; "
                f"lower update.rate from {self.first_rate():g}, or set stop.patience"
            )

    def _diverged(self, state: NetworkState, context: gg.MasterContext) -> gg.JobError:
        """Save the last good model, and return the error that ends the job."""
        kept = ""
        lowest = state["lowest"]
        if lowest:
            context.save(MODEL_FILE, self.make_model(lowest).to_bytes())
            kept = (
                f"; any output folder keeps the last good model, from before iteration {lowest['iteration']}"
            )
        remedies = [f"lower update.rate from {self.first_rate():g}"]
        if not self.job.update.clip_norm:
            remedies.append("set update.clip_norm")
        if not self.job.input.standardize:
            remedies.append("turn input.standardize on")
        return gg.JobError(
            f"training diverged in iteration {context.iteration}: the numbers are no longer finite; "
            f"{', or '.join(remedies)}{kept}"
        )


def _head_for(task: str, loss: str) -> Head:
    if task == "regression":
        if loss == "log":
            raise gg.ConfigError("model.loss=log needs classes; set model.task, or use model.loss=squared")
        return Head.LINEAR_SQUARED
    if loss == "squared":
        return Head.SIGMOID_SQUARED
    return Head.SIGMOID_LOG if task == "binary" else Head.SOFTMAX_LOG
