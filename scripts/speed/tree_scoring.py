"""Print the seconds that a saved model takes to score a table that is in memory."""

import sys
import time

from peer_input import dense_rows

import guagua_py as gg

if __name__ == "__main__":
    model = gg.load_model(sys.argv[1])
    inputs, _ = dense_rows(sys.argv[2])
    model.predict_proba(inputs[:10])
    began = time.perf_counter()
    model.predict_proba(inputs)
    print(time.perf_counter() - began)
