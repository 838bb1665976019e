"""Time a saved model on a table that is in memory, and measure its log loss on test rows."""

import sys
import time

from peer_input import answer, dense_rows, log_loss

import guagua_py as gg

if __name__ == "__main__":
    folder, path, test_path = sys.argv[1:]
    model = gg.load_model(folder)
    test_inputs, test_labels = dense_rows(test_path)
    loss = log_loss(test_labels, model.predict_proba(test_inputs)[:, 1])
    inputs, _ = dense_rows(path)
    began = time.perf_counter()
    model.predict_proba(inputs)
    answer(scoring=time.perf_counter() - began, loss=loss)
