"""The Silero model, which gives the speech probability of each window of many streams at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from voicetestops.audio.buffer import FULL_SCALE, Samples


@dataclass(frozen=True)
class VadState:
    """What the model carries from one window of a stream to the next."""

    recurrent: NDArray[np.float32]
    #: The last eighth of the previous window, which precedes the next one in the model's input.
    context: Samples


@dataclass(frozen=True)
class VadRequest:
    """Consecutive windows of one stream, one in each row."""

    windows: Samples
    state: VadState


@dataclass(frozen=True)
class VadResult:
    """The speech probability of each window of a request, and the state after the last."""

    probabilities: list[float]
    state: VadState


class VadModel:
    """The Silero ONNX model. One instance serves any number of streams."""

    def __init__(self, path: Path) -> None:
        self.path = path
        options = onnxruntime.SessionOptions()
        # Additional threads would only busy-wait.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)

    def infer(self, requests: Sequence[VadRequest], rate: int) -> list[VadResult]:
        """Returns the result of each request. A batch of streams takes a third of the time for each."""
        window_size, context_size = requests[0].windows.shape[1], len(requests[0].state.context)
        # Longest first, so that the streams that have another window are always a prefix.
        ordered = sorted(enumerate(requests), key=lambda item: -len(item[1].windows))
        window_counts = [len(request.windows) for _, request in ordered]
        audio = np.zeros((len(requests), context_size + window_counts[0] * window_size), np.float32)
        for row, (_, request) in zip(audio, ordered, strict=True):
            row[:context_size] = request.state.context
            row[context_size : context_size + request.windows.size] = request.windows.ravel()
        audio /= FULL_SCALE
        states = np.stack([request.state.recurrent for _, request in ordered], axis=1)
        probabilities = np.zeros((len(requests), window_counts[0]), np.float32)
        stream_count, model_rate = len(requests), np.array(rate, np.int64)
        for step in range(window_counts[0]):
            while window_counts[stream_count - 1] <= step:
                stream_count -= 1
            model_input = audio[:stream_count, step * window_size : (step + 1) * window_size + context_size]
            inputs = {"input": model_input, "state": states[:, :stream_count], "sr": model_rate}
            output, states[:, :stream_count] = self.session.run(None, inputs)
            probabilities[:stream_count, step] = output[:, 0]
        results = {
            index: VadResult(
                probabilities[row_index, : len(request.windows)].tolist(),
                VadState(states[:, row_index], request.windows[-1, -context_size:]),
            )
            for row_index, (index, request) in enumerate(ordered)
        }
        return [results[index] for index in range(len(requests))]
