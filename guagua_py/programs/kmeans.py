"""The program `kmeans` is seeded as in k-means|| (Bahmani and others, 2012)."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

import guagua_py as gg
from guagua_py.arrays import Array
from guagua_py.learn import clustering, kernels

_SEEDING_ROUNDS = 5
_MIN_CANDIDATES_PER_ROUND = 64
_SETTLED = 1e-7
"""The centres have settled when their move gains less than this share of the error."""

# The kernel is through a usual block in a tenth of a millisecond, so these blocks are four times as large.
_BLOCK_CELLS = 1 << 18
_MIN_BLOCK_ROWS = 64
_BLOCK_FACTOR = 4


class ClusterState(TypedDict):
    centres: Array


class ClusterTotal(TypedDict):
    sums: Array
    sizes: Array
    losses: dict[str, float]
    row_weights: dict[str, float]


class Picks(TypedDict):
    """At most `room` distinct points stand here, by their rising keys."""

    keys: Array
    points: Array
    room: int


class KMeans(gg.TableProgram):
    labelled = False
    declared_keys = ("model.k", "model.init")

    _last_centres: tuple[Array, clustering.Centres] | None = None

    def configure(self, files: Sequence[Any]) -> None:
        super().configure(files)
        if self.input_is_sparse:
            raise gg.ConfigError("kmeans needs dense rows; save the LIBSVM input as CSV or Parquet")
        if self.job.model.init:
            self.inherit_encoding(self._initial_model())

    def fingerprint(self) -> str:
        """The master seeds with NumPy, so that counts beside the kernel."""
        return f"{kernels.choose(self.job.model.dtype).fingerprint}; {super().fingerprint()}"

    @cached_property
    def origin(self) -> Array:
        """Points are kept around their mean, where float32 tells them apart best."""
        return self.columns.input_centre().astype(self.job.model.dtype)

    def prepare(self, data: Any, schema: Any) -> gg.Dataset:
        block_rows = max(_MIN_BLOCK_ROWS, _BLOCK_CELLS // self.columns.input_count) * _BLOCK_FACTOR
        return self.build_dataset(data, self.pack, block_rows)

    def pack(self, rows: gg.TrainingRows) -> tuple[Array, ...]:
        return rows.inputs - self.origin, rows.targets[:0], rows.weights

    def start(self, context: gg.MasterContext) -> ClusterState:
        settings = self.job.model
        if settings.init:
            return {"centres": self._initial_model().state["centres"].astype(settings.dtype)}
        rounds = self._draw_all_candidates(context)
        weights = context.round(self.weigh_candidates, rounds)
        candidates, firsts = np.unique(np.concatenate(rounds), axis=0, return_index=True)
        never_zero = weights[firsts] + 1e-9 * weights.mean()
        centres = clustering.cluster(candidates.astype(float), never_zero, settings.k, context.random)
        return {"centres": centres.astype(settings.dtype)}

    def compute(self, data: gg.Dataset, state: ClusterState, context: gg.WorkerContext) -> ClusterTotal:
        context.cache.clear()  # seeding is over
        centres = self._prepared(state["centres"])
        sums = np.zeros(state["centres"].shape)
        sizes = np.zeros(len(sums))
        losses = dict.fromkeys(data.stored, 0.0)
        for subset, blocks in data.stored.items():
            for points, _, weights in blocks:
                block_sums, totals = centres.sum_up(points, weights)
                losses[subset] += float(totals[-1])
                if subset == "train":
                    sums += block_sums
                    sizes += totals[:-1]
        return {"sums": sums, "sizes": sizes, "losses": losses, "row_weights": data.total_weights}

    def update(self, state: ClusterState, total: ClusterTotal, context: gg.MasterContext) -> ClusterState:
        context.report(**self._errors(total))
        before = state["centres"]
        sizes = total["sizes"][:, None]
        means = np.divide(total["sums"], sizes, out=before.astype(float), where=sizes > 0)
        centres = means.astype(before.dtype)
        empty = np.flatnonzero(sizes == 0)
        if len(empty):
            farthest = self._farthest_points(before, len(empty), context)
            centres[empty[: len(farthest)]] = farthest
            context.count("empty clusters refilled", len(farthest))
            return {"centres": centres}
        gain = (np.square(centres - before, dtype=float) * sizes).sum()
        if gain <= _SETTLED * total["losses"]["train"]:
            context.halt("converged")
        return {"centres": centres}

    def finish(self, state: ClusterState, context: gg.MasterContext) -> dict[str, Any]:
        total: ClusterTotal = context.round(self.compute, state)
        return {
            **self._errors(total),
            "inertia": total["losses"]["train"],
            "sizes": total["sizes"],
            "inputs": self.columns.input_names,
            "centres": self.in_own_units(state["centres"]),
        }

    def in_own_units(self, centres: Array) -> Array:
        return self.columns.unscale(centres.astype(float) + self.origin)

    def predict(self, state: ClusterState, rows: Array) -> dict[str, Array]:
        which, distances = self._prepared(state["centres"]).assign(rows - self.origin)
        return {"prediction": which.astype(np.intp), "distance": np.sqrt(distances)}

    def draw_candidates(self, data: gg.Dataset, message: Any, context: gg.WorkerContext) -> Picks | None:
        """Draw by weight times squared distance, without replacement, as the lowest exponential keys."""
        picks = None
        nearest = self._nearest_candidates(data, message["rounds"], context)
        for (points, _, weights), (distances, _) in zip(data.train, nearest, strict=True):
            chances = weights * distances if message["rounds"] else weights
            draws = context.random.standard_exponential(len(points))
            keys = np.divide(draws, chances, out=np.full(len(points), np.inf), where=chances > 1e-300)
            picks = self.merge_picks(picks, _lowest(keys, points, message["room"]))
        return picks

    def weigh_candidates(self, data: gg.Dataset, rounds: list[Array], context: gg.WorkerContext) -> Array:
        totals = np.zeros(sum(map(len, rounds)))
        nearest = self._nearest_candidates(data, rounds, context)
        for (_, _, weights), (_, which) in zip(data.train, nearest, strict=True):
            totals += np.bincount(which, weights, len(totals))
        return totals

    def find_farthest(self, data: gg.Dataset, message: Any, context: gg.WorkerContext) -> Picks | None:
        picks = None
        centres = self._prepared(message["centres"])
        for points, _, weights in data.train:
            _, distances = centres.assign(points)
            keys = np.where(distances * weights > 0, -distances, np.inf)
            picks = self.merge_picks(picks, _lowest(keys, points, message["room"]))
        return picks

    def merge_picks(self, left: Picks | None, right: Picks | None) -> Picks | None:
        if left is None or right is None:
            return left or right
        keys = np.append(left["keys"], right["keys"])
        return _lowest(keys, np.vstack([left["points"], right["points"]]), left["room"])

    def _draw_all_candidates(self, context: gg.MasterContext) -> list[Array]:
        """Return the points that each seeding round drew."""
        k = self.job.model.k
        rounds: list[Array] = []
        distinct = np.empty((0, self.columns.input_count), self.job.model.dtype)
        while len(rounds) <= _SEEDING_ROUNDS or len(distinct) < k:
            room = max(_MIN_CANDIDATES_PER_ROUND, 2 * k) if rounds else 1
            picks = context.round(self.draw_candidates, {"rounds": rounds, "room": room}, self.merge_picks)
            if not picks:
                break
            grown = np.unique(np.concatenate([distinct, picks["points"]]), axis=0)
            if len(grown) == len(distinct):
                break
            distinct = grown
            rounds.append(picks["points"])
        if len(distinct) < k:
            raise gg.DataError(
                f"model.k is {k}, but the training rows hold only {len(distinct)} distinct points; "
                "lower model.k"
            )
        return rounds

    def _farthest_points(self, centres: Array, count: int, context: gg.MasterContext) -> Array:
        picks: Picks | None = context.round(
            self.find_farthest, {"centres": centres, "room": count}, self.merge_picks
        )
        if not picks:
            raise gg.DataError(f"model.k is {len(centres)}, but the training rows hold fewer distinct points")
        return picks["points"]

    def _prepared(self, centres: Array) -> clustering.Centres:
        """A round's shards all get the same read-only array, so they can share this. It changes no result."""
        last = self._last_centres
        if last is None or last[0] is not centres or centres.flags.writeable:
            last = centres, clustering.Centres(centres, kernels.choose(centres.dtype.name))
            self._last_centres = last
        return last[1]

    def _nearest_candidates(
        self, data: gg.Dataset, rounds: list[Array], context: gg.WorkerContext
    ) -> Iterator[tuple[Array, ...]]:
        """Yield, for each block, the rows' squared distances to the nearest candidate, and its number."""
        rounds_done, nearest = context.cache.get("nearest", (0, None))
        if nearest is None:
            nearest = data.blocks()
            for points, _, _ in data.train:
                nearest.append(np.full(len(points), np.inf), np.zeros(len(points), np.int32))
        for number in range(rounds_done, len(rounds)):
            candidates = self._prepared(rounds[number])
            first_candidate = sum(map(len, rounds[:number]))
            nearer = data.blocks()
            for (points, _, _), (distances, which) in zip(data.train, nearest.drain(), strict=True):
                new_which, new_distances = candidates.assign(points)
                which = np.where(new_distances < distances, first_candidate + new_which, which)
                nearer.append(np.minimum(new_distances, distances), which.astype(np.int32))
            nearest = nearer
        context.cache["nearest"] = (len(rounds), nearest)
        yield from nearest

    def _errors(self, total: ClusterTotal) -> dict[str, float | None]:
        if not np.isfinite(total["losses"]["train"]):
            raise gg.DataError(
                "the distances overflow; turn input.standardize on, or set model.dtype=float64"
            )
        return self.mean_errors(total["losses"], total["row_weights"])

    def _initial_model(self) -> gg.ProgramModel:
        model = gg.load_model(str(self.job.model.init))
        if not (isinstance(model, gg.ProgramModel) and model.program == "kmeans"):
            raise gg.ConfigError("model.init is not a model of kmeans")
        count = len(model.state["centres"])
        if count != self.job.model.k:
            raise gg.ConfigError(f"model.init has {count} clusters; set model.k={count}")
        return model


def _lowest(keys: Array, points: Array, room: int) -> Picks | None:
    """Pick the points with the lowest finite keys, and drop repeats among them."""
    bound = np.partition(keys, room)[room] if room < len(keys) else np.inf
    within_bound = np.flatnonzero(keys <= bound)
    by_key = within_bound[np.argsort(keys[within_bound], kind="stable")]
    lowest = by_key[: min(room, np.count_nonzero(keys < np.inf))]
    first_rows: dict[bytes, int] = {}
    for row, point in zip(lowest.tolist(), points[lowest] + 0.0, strict=True):  # -0 becomes 0
        first_rows.setdefault(point.tobytes(), row)
    if not first_rows:
        return None
    rows = np.array(list(first_rows.values()), np.intp)
    return {"keys": keys[rows], "points": points[rows], "room": room}
