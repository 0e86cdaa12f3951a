"""Functions of tensors, traced and then run by ONNX Runtime."""

import os

# Its official builds report to their makers, unless this is set before they are loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
