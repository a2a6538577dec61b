"""Audio buffers, voice activity detection and signal analysis. Requires the `voice` extra."""

import os

# ONNX Runtime sends telemetry and stores a device id unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
