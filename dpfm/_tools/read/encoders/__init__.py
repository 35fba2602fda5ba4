"""Sentence encoders in ONNX form: finding their files, and running them as those say."""
