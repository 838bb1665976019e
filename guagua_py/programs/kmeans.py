"""k-means, seeded as in k-means|| (Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, 2012)."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.files.input_files import InputFile
from guagua_py.data.table import train_test_split
from guagua_py.data.table.raw_table import RawTable
from guagua_py.errors import ConfigError, DataError
from guagua_py.filenames import DETAILS_FILE
from guagua_py.learn import clustering, kernels
from guagua_py.models.loading import ProgramModel, load_model
from guagua_py.program import MasterContext, WorkerContext
from guagua_py.programs.nn.optimizer import refuse
from guagua_py.tabular.table_program import Dataset, TableProgram

_SEEDING_ROUNDS, _FEWEST_PER_ROUND = 5, 64
_SETTLED = 1e-7
"""The centres have settled when their move gains less than this share of the error."""

Picks = dict[str, Any]
"""At most `room` distinct `points`, by their rising `keys`."""


class KMeans(TableProgram):
    labelled = False
    _last_centres: tuple[Array, clustering.Centres] | None = None

    def configure(self, files: Sequence[InputFile]) -> None:
        unused = ("hidden", "activation", "task", "loss", "flat_spot", "l1", "l2", "dropout", "initializer")
        refuse(self.job, "kmeans has no use for it", "update", "local", *(f"model.{key}" for key in unused))
        super().configure(files)
        if self.layout.format == "libsvm":
            raise ConfigError("kmeans needs dense rows; save the LIBSVM input as CSV or Parquet")
        if self.job.model.init:
            self._inherited = self._earlier_model().schema

    def fingerprint(self) -> str:
        """The master seeds with NumPy."""
        return f"{kernels.choose(self.job.model.dtype).fingerprint}; {super().fingerprint()}"

    @cached_property
    def origin(self) -> Array:
        """Points are kept around their mean, where float32 tells them apart best."""
        origin = np.zeros(self.columns.input_count, self.job.model.dtype)
        if not self.columns.standardized:
            origin[: len(self.columns.mean)] = self.columns.mean
        return origin

    def prepare(self, data: RawTable, schema: Any) -> Dataset:
        return self._split(
            data,
            self._block_rows() * 4,  # the kernel is through a usual block in a tenth of a millisecond
            lambda _, features, targets, weights: (
                self.columns.encode_rows(features) - self.origin,
                targets[:0],
                weights,
            ),
        )

    def start(self, context: MasterContext) -> dict[str, Array]:
        if self.job.model.init:
            return {"centres": self._earlier_model().state["centres"].astype(self.job.model.dtype)}
        k = self.job.model.k
        rounds: list[Array] = []
        known = np.empty((0, self.columns.input_count), self.job.model.dtype)
        while len(rounds) <= _SEEDING_ROUNDS or len(known) < k:
            message = {"rounds": rounds, "room": max(_FEWEST_PER_ROUND, 2 * k) if rounds else 1}
            picks = context.round(self.draw_candidates, message, self.merge_picks)
            grown = np.unique(np.concatenate([known, picks["points"]]), axis=0) if picks else known
            if len(grown) == len(known):
                break
            known, rounds = grown, [*rounds, picks["points"]]
        if len(known) < k:
            raise DataError(
                f"model.k is {k}, but the training rows hold only {len(known)} distinct points; lower model.k"
            )
        weights = context.round(self.weigh_candidates, rounds)
        candidates, firsts = np.unique(np.concatenate(rounds), axis=0, return_index=True)
        centres = clustering.cluster(
            candidates.astype(float), weights[firsts] + 1e-9 * weights.mean(), k, context.random
        )
        return {"centres": centres.astype(self.job.model.dtype)}

    def compute(self, data: Dataset, state: dict[str, Array], context: WorkerContext) -> dict[str, Array]:
        context.cache.clear()  # seeding is over
        centres = state["centres"]
        ready = self._ready(centres)
        sums, sizes, losses = (
            np.zeros(centres.shape),
            np.zeros(len(centres)),
            np.zeros(len(train_test_split.NAMES)),
        )
        for side, blocks in enumerate(data.stored):
            for points, _, weights in blocks:
                own_sums, totals = ready.sum_up(points, weights)
                losses[side] += totals[-1]
                if side == train_test_split.TRAIN:
                    sums += own_sums
                    sizes += totals[:-1]
        return {"sums": sums, "sizes": sizes, "losses": losses, "row_weights": data.weights}

    def update(
        self, state: dict[str, Array], total: dict[str, Array], context: MasterContext
    ) -> dict[str, Array]:
        context.report(**self._errors(total))
        before, sizes = state["centres"], total["sizes"][:, None]
        centres = np.divide(total["sums"], sizes, out=before.astype(float), where=sizes > 0).astype(
            before.dtype
        )
        if len(empty := np.flatnonzero(sizes == 0)):
            message = {"centres": before, "room": len(empty)}
            if farthest := context.round(self.find_farthest, message, self.merge_picks):
                centres[empty[: len(farthest["points"])]] = farthest["points"]
                context.count("empty clusters refilled", len(farthest["points"]))
                return {"centres": centres}
            raise DataError(f"model.k is {len(before)}, but the training rows hold fewer distinct points")
        if (np.square(centres - before, dtype=float) * sizes).sum() <= _SETTLED * total["losses"][
            train_test_split.TRAIN
        ]:
            context.halt("converged")
        return {"centres": centres}

    def finish(self, state: dict[str, Array], context: MasterContext) -> dict[str, Any]:
        total, columns = context.round(self.compute, state), self.columns
        details = {"version": 1, "columns": self.schema["_descriptions"]}
        context.save(DETAILS_FILE, json.dumps(details).encode())
        return {
            **self._errors(total),
            "inertia": total["losses"][train_test_split.TRAIN],
            "sizes": total["sizes"],
            "inputs": columns.input_names,
            "centres": self.in_own_units(state["centres"]),
        }

    def in_own_units(self, centres: Array) -> Array:
        columns, centres = self.columns, centres.astype(float) + self.origin
        if columns.standardized:
            centres[:, : len(columns.mean)] = centres[:, : len(columns.mean)] * columns.scale + columns.mean
        return np.asarray(centres)

    def predict(self, state: dict[str, Array], rows: Array) -> dict[str, Array]:
        which, distances = self._ready(state["centres"]).assign(rows - self.origin)
        return {"prediction": which.astype(np.intp), "distance": np.sqrt(distances)}

    def draw_candidates(self, data: Dataset, message: dict[str, Any], context: WorkerContext) -> Picks | None:
        """By weight times squared distance, without replacement: the lowest exponential draws over that."""
        picks = None
        for (points, _, weights), (distances, _) in zip(
            data.train, self._closest(data, message["rounds"], context), strict=True
        ):
            chances = weights * distances if message["rounds"] else weights
            draws = context.random.standard_exponential(len(points))
            keys = np.divide(draws, chances, out=np.full(len(points), np.inf), where=chances > 1e-300)
            picks = self.merge_picks(picks, _lowest(keys, points, message["room"]))
        return picks

    def weigh_candidates(self, data: Dataset, rounds: list[Array], context: WorkerContext) -> Array:
        totals = np.zeros(sum(map(len, rounds)))
        for (_, _, weights), (_, which) in zip(data.train, self._closest(data, rounds, context), strict=True):
            totals += np.bincount(which, weights, len(totals))
        return totals

    def find_farthest(self, data: Dataset, message: dict[str, Any], context: WorkerContext) -> Picks | None:
        picks, centres = None, self._ready(message["centres"])
        for points, _, weights in data.train:
            _, distances = centres.assign(points)
            keys = np.where(distances * weights > 0, -distances, np.inf)
            picks = self.merge_picks(picks, _lowest(keys, points, message["room"]))
        return picks

    def merge_picks(self, left: Picks | None, right: Picks | None) -> Picks | None:
        if left is None or right is None:
            return left or right
        return _lowest(
            np.append(left["keys"], right["keys"]), np.vstack([left["points"], right["points"]]), left["room"]
        )

    def _ready(self, centres: Array) -> clustering.Centres:
        """A round's shards all get the same read-only array, so they share this too."""
        last = self._last_centres
        if last is None or last[0] is not centres or centres.flags.writeable:
            last = self._last_centres = (
                centres,
                clustering.Centres(centres, kernels.choose(centres.dtype.name)),
            )
        return last[1]

    def _closest(
        self, data: Dataset, rounds: list[Array], context: WorkerContext
    ) -> Iterator[tuple[Array, ...]]:
        """Per block, each row's squared distance to the nearest candidate, and that one's number."""
        done, found = context.cache.get("closest", (0, None))
        if found is None:
            found = data.blocks()
            for points, _, _ in data.train:
                found.append(np.full(len(points), np.inf), np.zeros(len(points), np.int32))
        for number in range(done, len(rounds)):
            candidates, first, closer = (
                self._ready(rounds[number]),
                sum(map(len, rounds[:number])),
                data.blocks(),
            )
            for (points, _, _), (distances, which) in zip(data.train, found.drain(), strict=True):
                nearest, new = candidates.assign(points)
                closer.append(
                    np.minimum(new, distances),
                    np.where(new < distances, first + nearest, which).astype(np.int32),
                )
            found = closer
        context.cache["closest"] = (len(rounds), found)
        yield from found

    def _errors(self, total: dict[str, Array]) -> dict[str, float | None]:
        if not np.isfinite(total["losses"][train_test_split.TRAIN]):
            raise DataError("the distances overflow; turn input.standardize on, or set model.dtype=float64")
        return {
            f"{name}_error": loss / weight if weight else None
            for name, loss, weight in zip(
                train_test_split.NAMES, total["losses"].tolist(), total["row_weights"].tolist(), strict=True
            )
            if name in self.schema["_facts"]["rows"]
        }

    def _earlier_model(self) -> ProgramModel:
        model = load_model(str(self.job.model.init))
        if not (isinstance(model, ProgramModel) and model.program == "kmeans"):
            raise ConfigError("model.init is not a model of kmeans")
        if (count := len(model.state["centres"])) != self.job.model.k:
            raise ConfigError(f"model.init has {count} clusters; set model.k={count}")
        return model


def _lowest(keys: Array, points: Array, room: int) -> Picks | None:
    lowest = np.flatnonzero(keys <= (np.partition(keys, room)[room] if room < len(keys) else np.inf))
    order = lowest[np.argsort(keys[lowest], kind="stable")][: min(room, np.count_nonzero(keys < np.inf))]
    firsts: dict[bytes, int] = {}
    for row, point in zip(order.tolist(), points[order] + 0.0, strict=True):  # -0 becomes 0
        firsts.setdefault(point.tobytes(), row)
    order = np.array(list(firsts.values()), np.intp)
    return {"keys": keys[order], "points": points[order], "room": room} if len(order) else None
