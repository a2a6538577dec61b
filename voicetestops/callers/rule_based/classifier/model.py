"""Turns features into probabilities."""

import json
import math
from collections.abc import Mapping
from functools import cache
from itertools import repeat
from pathlib import Path

from voicetestops.callers.rule_based.classifier.features import (
    Act,
    Features,
    extract_act_features,
    extract_fact_features,
)
from voicetestops.callers.rule_based.response import Prediction, Response

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
#: Weights are stored as integers, in this unit.
WEIGHT_UNIT = 0.05


def list_act_candidates(response: Response) -> dict[Act, Features]:
    """Returns the features of each act."""
    features = extract_act_features(response)
    return {act: [(f"act {act}", features)] for act in Act}


def predict_act(response: Response) -> dict[Act, float]:
    """Returns the probability of each act."""
    return _apply_softmax(list_act_candidates(response))


def predict_facts(response: Response) -> dict[str | None, float]:
    """Returns, if the reply asks for something, the probability of each key and of None, for no fact."""
    return _apply_softmax(extract_fact_features(response))


def get_prediction(response: Response) -> Prediction:
    """Returns the first prediction for `response`, since the weights are fitted to the rules' answer."""
    if response.prediction is None:
        response.prediction = combine_predictions(predict_act(response), predict_facts(response))
    return response.prediction


def combine_predictions(acts: Mapping[Act, float], facts: Mapping[str | None, float]) -> Prediction:
    """Returns the joint probabilities of the results of `predict_act` and `predict_facts`."""
    request_probability = acts[Act.ONE_FACT] + acts[Act.SEVERAL_FACTS]
    return Prediction(
        request_probability,
        {key: request_probability * probability for key, probability in facts.items() if key is not None},
    )


def _apply_softmax[T](candidates: Mapping[T, Features]) -> dict[T, float]:
    scores = {candidate: _compute_score(features) for candidate, features in candidates.items()}
    max_score = max(scores.values())
    odds = {candidate: math.exp(score - max_score) for candidate, score in scores.items()}
    total = sum(odds.values())
    return {candidate: value / total for candidate, value in odds.items()}


def _compute_score(features: Features) -> float:
    table = _load_weights()
    return WEIGHT_UNIT * sum(
        sum(map(table[row].get, columns, repeat(0))) for row, columns in features if row in table
    )


@cache
def _load_weights() -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = json.loads(WEIGHTS_PATH.read_bytes())
    return table
