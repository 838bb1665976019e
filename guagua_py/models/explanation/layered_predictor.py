"""Networks and GLMs are layers of weights. A single layer has coefficients, named as in scikit-learn."""

from abc import abstractmethod
from functools import cached_property
from typing import Self

from guagua_py.arrays import Array
from guagua_py.data.table.schema import Schema
from guagua_py.learn.information import InformationSums
from guagua_py.models.explanation.coefficients import CoefficientTable, tabulate
from guagua_py.models.explanation.layers import LayerContributions
from guagua_py.models.explanation.terms import Terms, named_inputs, terms_of
from guagua_py.models.predictor import SupervisedPredictor


class LayeredPredictor(SupervisedPredictor):
    @abstractmethod
    def only_layer(self) -> Array:
        """Return a row of float64 weights for each margin, with the bias last, or raise AttributeError."""

    @abstractmethod
    def _new_contributions(self) -> LayerContributions: ...

    @cached_property
    def _contributions(self) -> LayerContributions:
        return self._new_contributions()

    @property
    def players(self) -> list[str]:
        return self._contributions.players

    def with_schema(self, schema: Schema) -> Self:
        model = super().with_schema(schema)
        vars(model).pop("_contributions", None)  # its baseline comes from the schema's reference
        return model

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.schema)

    @property
    def coef_(self) -> Array:
        """Each of `coef_names_` has one, in its column's units. For classes, each margin has a row."""
        coefficients, _ = self.terms.coefficients(self.only_layer())
        return coefficients[0] if self.task == "regression" else coefficients

    @property
    def intercept_(self) -> Array | float:
        """This is the margin where each number is 0, and each category is its column's commonest."""
        _, intercepts = self.terms.coefficients(self.only_layer())
        return float(intercepts[0]) if self.task == "regression" else intercepts

    @property
    def coef_names_(self) -> list[str]:
        self.only_layer()
        names = named_inputs(self.schema)
        return [names[position] for position in self.terms.inputs]

    def coefficient_table(
        self, sums: InformationSums | None, dtype: str, notes: list[str]
    ) -> CoefficientTable:
        """`sums` is of `terms.inputs` less `schema.input_centre()`, whose products had this dtype."""
        return tabulate(self, self.only_layer(), self.terms, sums, dtype, notes)
