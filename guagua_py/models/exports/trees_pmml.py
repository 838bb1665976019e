"""Trees are exported as a PMML `MiningModel`: a sum of trees for each output, and then the link function."""

from collections.abc import Iterable

from guagua_py.arrays import Array
from guagua_py.learn.trees.binning import CATEGORY, NUMBER
from guagua_py.learn.trees.ensemble import Tree
from guagua_py.learn.trees.layouts import FEATURE, HIGH
from guagua_py.models.exports import pmml_document
from guagua_py.models.exports.pmml_document import PmmlDocument
from guagua_py.models.exports.tree_splits import RawSplits
from guagua_py.models.exports.xml_text import element, start_tag
from guagua_py.models.trees import TreeModel

_TRUE = element("True")


def to_pmml(model: TreeModel) -> bytes:
    return _MiningModel(model).to_bytes()


class _MiningModel:
    def __init__(self, model: TreeModel) -> None:
        self._model = model
        self._splits = RawSplits(model)
        self._document = PmmlDocument(model, "MiningModel")
        self._body = self._document.body
        self._field_of_feature = self._add_inputs()

    def to_bytes(self) -> bytes:
        label = self._document.add_label()
        outputs = len(self._model.bias)
        sums = [self._document.unused_name(f"trees({output})") for output in range(outputs)]
        with self._body.within("Segmentation", multipleModelMethod="modelChain"):
            for output, name in enumerate(sums):
                with self._body.segment():
                    self._add_sum(self._splits.trees[output::outputs], name)
            with self._body.segment():
                self._add_link_function(sums, label)
        return self._document.to_bytes()

    def _add_inputs(self) -> dict[int, str]:
        """Return each feature's field, which holds a raw number or a category's bin."""
        model = self._model
        numeric = model.column_of_feature[: (model.binning.kinds == NUMBER).sum()]
        if model.schema.is_sparse:
            numeric = [f"feature_{index}" for index in numeric]
        for name in numeric:
            self._document.number_field(name)
        fields = dict(enumerate(numeric))
        for encoder in self._splits.encoders:
            categories = encoder.pmml_numbers(self._document)
            for feature in self._splits.features_of(encoder):
                bins = self._splits.bins_by_category(feature).tolist()
                is_ordered = model.binning.kinds[feature] != CATEGORY
                name = f"{'statistic' if is_ordered else 'bin'}({encoder.name})"
                fields[feature] = self._document.lookup_field(name, categories, bins, is_ordered)
        return fields

    def _add_sum(self, trees: list[Tree], name: str) -> None:
        with self._body.within("MiningModel", functionName="regression"):
            self._body.add(_mining_schema(self._fields_in(trees)))
            field = element("OutputField", name=name, **pmml_document.NUMBER, isFinalResult="false")
            self._body.add(element("Output", field))
            with self._body.within("Segmentation", multipleModelMethod="sum"):
                for tree in trees:
                    with self._body.segment():
                        self._add_tree(tree)

    def _add_tree(self, tree: Tree) -> None:
        body = self._body
        children = tree.children().tolist()
        thresholds = self._splits.float64_thresholds(tree.splits).tolist()
        missing_goes_left = self._splits.missing_goes_left(tree.splits).tolist()
        with body.within("TreeModel", functionName="regression", missingValueStrategy="defaultChild"):
            body.add(_mining_schema(self._fields_in([tree])))

            def add_node(node: int, predicate: str) -> None:
                if node < 0:
                    body.add(element("Node", predicate, id=node, score=tree.values[~node]))
                    return
                left, right = children[node]
                body.add(start_tag("Node", id=node, defaultChild=left if missing_goes_left[node] else right))
                body.add(predicate)
                for branch in self._branches(tree.splits[node], thresholds[node], left, right):
                    add_node(*branch)
                body.add("</Node>")

            add_node(0 if children else ~0, _TRUE)

    def _branches(self, split: Array, threshold: float, left: int, right: int) -> list[tuple[int, str]]:
        """Return a split's children with their predicates, in the order in which they are tried."""
        field = self._field_of_feature[split[FEATURE]]
        kind = self._model.binning.kinds[split[FEATURE]]
        if kind == CATEGORY:
            bins, are_left = self._splits.smaller_side(split)
            members = element("Array", " ".join(map(str, bins)), type="int")
            is_member = element("SimpleSetPredicate", members, field=field, booleanOperator="isIn")
            inside, outside = (left, right) if are_left else (right, left)
            return [(inside, is_member), (outside, _TRUE)]
        # Where the value is missing, pypmml would prefer a child that is always true to the default one.
        highest = threshold if kind == NUMBER else split[HIGH]
        return [
            (left, element("SimplePredicate", field=field, operator="lessOrEqual", value=highest)),
            (right, element("SimplePredicate", field=field, operator="greaterThan", value=highest)),
        ]

    def _add_link_function(self, sums: list[str], label: str) -> None:
        model = self._model
        classes = model.schema.classes[::-1] if model.task == "binary" else model.schema.classes
        function = "classification" if classes else "regression"
        log_exposure = self._document.add_log_exposure()
        offsets = [log_exposure] if log_exposure else []
        with self._body.within("RegressionModel", functionName=function, normalizationMethod=self._link):
            label_field = element("MiningField", name=label, usageType="target")
            self._body.add(_mining_schema(sums + offsets, label_field))
            for output, name in enumerate(sums):
                target = {"targetCategory": classes[output]} if classes else {}
                terms = [element("NumericPredictor", name=each, coefficient=1.0) for each in (name, *offsets)]
                self._body.add(element("RegressionTable", *terms, intercept=model.bias[output], **target))
            if model.task == "binary":  # the other label gets the rest of the probability
                self._body.add(element("RegressionTable", intercept=0.0, targetCategory=classes[1]))

    @property
    def _link(self) -> str:
        if self._model.log_link:
            return "exp"
        if self._model.margins_are_shares:
            return "none" if self._model.task == "binary" else "simplemax"
        return {"regression": "none", "binary": "logit", "multiclass": "softmax"}[self._model.task]

    def _fields_in(self, trees: list[Tree]) -> list[str]:
        features = {feature for tree in trees for feature in tree.splits[:, FEATURE].tolist()}
        return [self._field_of_feature[feature] for feature in sorted(features)]


def _mining_schema(inputs: Iterable[str], *others: str) -> str:
    return element("MiningSchema", *[element("MiningField", name=name) for name in inputs], *others)
