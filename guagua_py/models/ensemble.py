"""`EnsembleModel` is a weighted mean of other models' raw scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from guagua_py.arrays import Array
from guagua_py.data.rows.batch import Features
from guagua_py.data.table.feature_rows import FeatureRows
from guagua_py.data.table.schema import Schema
from guagua_py.errors import ConfigError, DataError, quoted
from guagua_py.learn.losses import Loss
from guagua_py.models.explanation.shares import in_raw_scores
from guagua_py.models.glm import GlmModel
from guagua_py.models.nested_files import nest, unnest
from guagua_py.models.network import Model
from guagua_py.models.predictor import SupervisedPredictor
from guagua_py.models.trees import TreeModel
from guagua_py.serialization.schema_versions import kind_for
from guagua_py.serialization.tensor_file import DamagedFile, FileKind, TensorFile
from guagua_py.serialization.values import plain

Member: TypeAlias = Model | GlmModel | TreeModel

_MEMBER_CLASSES: tuple[type[Member], ...] = (Model, GlmModel, TreeModel)
_WEIGHT_TOLERANCE = 1e-6


class EnsembleModel(SupervisedPredictor):
    """Its raw scores are log-odds, logarithms under a log link, or else in the label's own units.

    `schema` has every feature that a member uses. Each member keeps its own schema, and so its own encoding.
    """

    kind = FileKind("ensemble", 2)

    def __init__(self, schema: Schema, members: Sequence[Member], weights: Sequence[float] | Array) -> None:
        self.schema = schema
        self.members = list(members)
        self.weights = [float(weight) for weight in weights]
        self._check_weights()
        for number, member in enumerate(self.members, 1):
            if fault := _fault_of(member, self.members[0], schema):
                raise ConfigError(f"member {number} of the ensemble {fault}")
        self.dtype = "float64" if any(member.dtype == "float64" for member in self.members) else "float32"
        self.takes_raw_values = all(member.takes_raw_values for member in self.members)
        self.scores_on_threads = all(member.scores_on_threads for member in self.members)

    @property
    def description(self) -> str:
        return f"an ensemble of {len(self.members)} model{'s' * (len(self.members) > 1)}"

    @property
    def loss(self) -> Loss:
        return self.members[0].loss

    @property
    def needs_all_digits(self) -> bool:
        return any(member.needs_all_digits for member in self.members)

    @cached_property
    def shares(self) -> list[float]:
        """These are the weights without any rounding in their sum, which would shift a large label."""
        total = math.fsum(self.weights)
        return [weight / total for weight in self.weights]

    def raw_scores(self, rows: FeatureRows) -> Array:
        # Each member adds the logarithm of an exposure. The shares add up to 1, so it counts once.
        total = np.zeros((self._outputs, len(rows)))
        for member, share, own_rows in zip(self.members, self.shares, self._members_rows(rows), strict=True):
            scores = member.raw_scores(own_rows).astype(np.float64, copy=False)
            if member.standardizes_label:
                scores = member.schema.unscale_targets(scores)
            total += share * scores
        return total

    @cached_property
    def players(self) -> list[str]:
        if self.schema.is_sparse:
            return sorted({index for member in self.members for index in member.players}, key=int)
        return super().players

    def contribution_values(self, rows: FeatureRows) -> Array:
        positions = {name: position for position, name in enumerate(self.players)}
        total = np.zeros((self._outputs, len(positions) + 1, len(rows)))
        keeps_shares = all(map(_has_shares, self.members))
        members = self._members_with_reference
        for member, share, own_rows in zip(members, self.shares, self._members_rows(rows), strict=True):
            own_positions = [*(positions[name] for name in member.players), len(positions)]
            values = member.contribution_values(own_rows).reshape(
                self._outputs, len(own_positions), len(rows)
            )
            if _has_shares(member) and not keeps_shares:
                values = in_raw_scores(values)
            total[:, own_positions] += share * values
        return total.reshape(-1, len(rows))

    def rescaled(self, slope: float, shift: float) -> Self:
        try:
            members = [member.rescaled(slope, shift) for member in self.members]
        except ConfigError as error:
            raise ConfigError(f"a member of {self.description} stands in the way: {error}") from None
        return type(self)(self.schema, members, self.weights)

    def to_bytes(self) -> bytes:
        schema = self.schema.as_value()
        schema["label_map"] = dict(sorted(schema["label_map"].items()))
        kind = kind_for(self.kind, schema)
        own = TensorFile.of_value(kind, plain({"schema": schema, "weights": self.weights}, "the model"))
        members = (TensorFile.from_bytes(member.to_bytes()) for member in self.members)
        return nest(kind, [own, *members]).to_bytes()

    @classmethod
    def from_file(cls, file: TensorFile, program: Any) -> Self:
        try:
            own, *members = unnest(file)
            content = own.value()
            return cls(
                Schema.from_value(content["schema"]), list(map(_member_of, members)), content["weights"]
            )
        except (ConfigError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFile(f"the parts of the ensemble do not fit together ({error})") from None

    @property
    def _outputs(self) -> int:
        return len(self.schema.classes) if self.task == "multiclass" else 1

    @property
    def _numbers_per_row(self) -> int:
        return max(len(self.features), *(member._numbers_per_row for member in self.members))

    @cached_property
    def _members_with_reference(self) -> list[Member]:
        """A search counts the training rows for the ensemble alone, and a member's baseline needs them."""
        return [
            member.with_schema(
                replace(member.schema, reference=member.schema.reference or self.schema.reference)
            )
            for member in self.members
        ]

    def _members_rows(self, rows: FeatureRows) -> Iterator[FeatureRows]:
        """Yield the rows as each member takes them. Trees with equal categories look those up once."""
        numbered: dict[int, list[Array]] = {}
        for member, group in zip(self.members, self._category_groups, strict=True):
            features = _narrowed(rows.features, self.schema, member)
            own_rows = FeatureRows(member.schema, features)
            if isinstance(member, TreeModel) and not self.schema.is_sparse:
                if group not in numbered:
                    numbered[group] = own_rows.category_numbers
                own_rows = _NumberedRows(member.schema, features, numbered[group])
            yield own_rows

    @cached_property
    def _category_groups(self) -> list[int]:
        """Members that number their categories alike have the same number here."""
        distinct: list[tuple[Any, ...]] = []
        groups = []
        for schema in (member.schema for member in self.members):
            key = schema.features("category"), schema.categories, schema.rare_spellings, schema.missing_words
            if key not in distinct:
                distinct.append(key)
            groups.append(distinct.index(key))
        return groups

    def _check_weights(self) -> None:
        if not self.members or len(self.weights) != len(self.members):
            raise ConfigError(
                f"an ensemble needs members and a weight for each, not {len(self.members)} members "
                f"and {len(self.weights)} weights"
            )
        total = sum(self.weights)
        if not abs(total - 1) <= _WEIGHT_TOLERANCE:
            raise ConfigError(f"the weights of an ensemble must add up to 1, not to {total:.9g}")


class _NumberedRows(FeatureRows):
    def __init__(self, schema: Schema, features: Features, category_numbers: list[Array]) -> None:
        super().__init__(schema, features)
        self._category_numbers = category_numbers

    @property
    def category_numbers(self) -> list[Array]:
        return self._category_numbers


def _has_shares(member: Member) -> bool:
    return isinstance(member, TreeModel) and member.margins_are_shares


def _fault_of(member: Member, first: Member, schema: Schema) -> str | None:
    """Say why a model cannot be a member beside the first, in an ensemble with this schema."""
    if not isinstance(member, _MEMBER_CLASSES):
        return f"is a {type(member).__name__}, not a Model, a GlmModel or a TreeModel"
    own = member.schema
    if (own.task, own.classes) != (schema.task, schema.classes):
        return "has another task or other classes than the ensemble"
    if bool(member.log_link) != bool(first.log_link):
        return "differs from the first in having a log link"
    if (own.exposure and own.exposure.name) != (schema.exposure and schema.exposure.name):
        return "has another exposure than the ensemble"
    if (own.gaps == "zero") != (schema.gaps == "zero"):
        return "has another input.gaps than the ensemble"
    if own.is_sparse and schema.is_sparse and own.input_count > schema.input_count:
        return "has more LIBSVM indices than the ensemble"
    kinds = {column.name: column.kind for column in schema.columns if column.role == "feature"}
    for column in own.columns:
        if column.role == "feature" and kinds.get(column.name) != column.kind:
            return f"has the {column.kind} feature {quoted(column.name)}, which the ensemble lacks"
    return None


def _narrowed(features: Features, schema: Schema, member: Member) -> Features:
    """Return the member's columns of features that were read by the ensemble's schema."""
    numeric = schema.features("number", "date")
    wanted = member.schema.features("number", "date")
    position_of = {column.name: position for position, column in enumerate(numeric)}
    positions = [position_of[column.name] for column in wanted]
    numbers = features.numbers if positions == list(range(len(numeric))) else features.numbers[positions]
    shifts = [
        numeric[position].offset - column.offset for position, column in zip(positions, wanted, strict=True)
    ]
    if any(shifts):
        numbers = numbers + np.array(shifts)[:, None]
    names = [column.name for column in schema.features("category", "sparse")]
    cells = dict(zip(names, features.others, strict=True))
    others = [cells[column.name] for column in member.schema.features("category", "sparse")]
    narrowed = replace(features, numbers=numbers, others=others)
    return narrowed if numbers.dtype == member.dtype else narrowed.as_type(member.dtype)


def _member_of(file: TensorFile) -> Member:
    for member_class in _MEMBER_CLASSES:
        if file.kind.name == member_class.kind.name and file.kind.version <= member_class.kind.version:
            return member_class.from_file(file, None)
    raise DataError(
        f"the ensemble holds a model of the kind {file.kind.name}, version {file.kind.version}; "
        "upgrade guagua-py to read it"
    )
