"""An encoder turns raw columns into a model's inputs, in NumPy, ONNX, PMML and SQL alike."""
