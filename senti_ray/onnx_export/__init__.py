"""A model as an ONNX graph and a tokenizer.json, which run without senti-ray."""
