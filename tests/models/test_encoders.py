"""Each encoder's forms agree with one another. The exports' own tests cover ONNX and PMML."""

import numpy as np
import pytest

import guagua_py as gg
from guagua_py.data.rows.dataframes import features_of
from tests.support import customers, sparse_rows, train, write_frame


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_scaling_can_be_undone_and_folded_into_a_layer(tmp_path, is_sparse, standardize):
    settings = {"iterations": 0, "input__standardize": standardize}
    if is_sparse:
        schema = train(sparse_rows(tmp_path, 20), **settings)[1].schema
        table = raw = np.random.default_rng(0).integers(0, 3, (5, schema.input_count))
    else:
        table = customers(300).dropna()[["spend", "region", "churn"]]
        schema = train(write_frame(tmp_path / "rows.csv", table), input__label="churn", **settings)[1].schema
        regions = [name.removeprefix("region=") for name in schema.input_names[1:]]
        raw = np.column_stack([table.spend, *(table.region == region for region in regions)])
    rows = gg.FeatureRows(schema, features_of(table, schema, "float64"))
    inputs = rows.inputs_by_column.T
    np.testing.assert_array_equal(rows.inputs.toarray() if is_sparse else rows.inputs, inputs)
    np.testing.assert_allclose(schema.unscale(inputs), raw)

    weights = np.random.default_rng(1).normal(size=(2, schema.input_count))
    biases = np.array([1.0, -2.0])
    expected = inputs @ weights.T + biases
    schema.fold_scaling_into(weights, biases)
    np.testing.assert_allclose(raw @ weights.T + biases, expected)
