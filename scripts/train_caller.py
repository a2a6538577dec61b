"""Fits the rule-based caller's classifier, and prints its accuracy on the agents that it holds out.

Run it after changing the caller's rules, its features or benchmarks/cases/agent-replies.
"""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np
from caller_corpus import LabeledReply, ReplyComposer, read_agents
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array

from voicetestops.callers.rule_based.classifier.features import Act, Features, extract_fact_features
from voicetestops.callers.rule_based.classifier.model import WEIGHT_UNIT, WEIGHTS_PATH, list_act_candidates
from voicetestops.callers.rule_based.classifier.review import review_response
from voicetestops.callers.rule_based.composition import answer_by_rules
from voicetestops.callers.rule_based.memory import CallerMemory
from voicetestops.callers.rule_based.phrasing import Line, Phrasing
from voicetestops.callers.rule_based.response import Response
from voicetestops.core.conversation import ConversationTurn, Reply
from voicetestops.text.questions.replies import parse_reply
from voicetestops.text.questions.vocabulary import is_chinese

type Vector = NDArray[np.float64]

#: One agent in this many is held out.
_HOLD_OUT_INTERVAL = 16
_L2_PENALTY = 4
_MIN_WEIGHT = 0.1
_MAX_ITERATIONS = 80


class ChoiceSet:
    """Choices among candidates, of which the first is right, for a softmax regression."""

    def __init__(self) -> None:
        indices = count()
        #: By row and column of the weight table, the index of a feature.
        self.feature_indices = defaultdict[str, defaultdict[str, int]](lambda: defaultdict(indices.__next__))
        self._entries = array("i")
        self._candidate_offsets = array("i", [0])
        self._candidates = array("i")
        self._choice_offsets = array("i")

    def add_candidate(self, features: Features) -> int:
        """Returns the index of a new candidate."""
        for row, columns in features:
            self._entries.extend(map(self.feature_indices[row].__getitem__, columns))
        self._candidate_offsets.append(len(self._entries))
        return len(self._candidate_offsets) - 2

    def add_choice(self, expected_index: int, other_indices: Iterable[int]) -> None:
        """Records that the candidate `expected_index` must score above each of `other_indices`."""
        self._choice_offsets.append(len(self._candidates))
        self._candidates.extend([expected_index, *other_indices])

    def fit_weights(self) -> dict[str, dict[str, int]]:
        """Returns the weight table. It is fitted twice, the second time without the small weights."""
        matrix = csr_array((np.ones(len(self._entries)), self._entries, self._candidate_offsets))
        indices = np.flatnonzero(np.bincount(self._entries) > 1)
        indices = indices[np.abs(self._minimize_loss(matrix[:, indices])) >= _MIN_WEIGHT]
        integers = np.rint(self._minimize_loss(matrix[:, indices]) / WEIGHT_UNIT).astype(int)
        weights = dict(zip(indices.tolist(), integers.tolist(), strict=True))
        table = {
            row: {column: weights[index] for column, index in columns.items() if weights.get(index)}
            for row, columns in self.feature_indices.items()
        }
        return {row: columns for row, columns in table.items() if columns}

    def _minimize_loss(self, matrix: csr_array) -> Vector:
        candidates, offsets = np.array(self._candidates), np.array(self._choice_offsets)
        sizes = np.diff(offsets, append=len(candidates))

        def compute_loss(weights: Vector) -> tuple[float, Vector]:
            scores = (matrix @ weights)[candidates]
            odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, offsets), sizes))
            errors = odds / np.repeat(np.add.reduceat(odds, offsets), sizes)
            loss = -np.log(errors[offsets]).sum() + _L2_PENALTY * (weights @ weights) / 2
            errors[offsets] -= 1
            gradient = matrix.T @ np.bincount(candidates, errors, matrix.shape[0])
            return loss, gradient + _L2_PENALTY * weights

        start = np.zeros(matrix.shape[1])
        options = {"maxiter": _MAX_ITERATIONS}
        weights: Vector = minimize(compute_loss, start, jac=True, method="L-BFGS-B", options=options).x
        return weights


def build_response(reply: LabeledReply) -> Response:
    """Returns the rules' response to `reply`."""
    memory = CallerMemory(dict(reply.facts), {}, "")
    memory.given_keys.update(reply.given_keys)
    memory.reply_count = len(reply.given_keys)
    turn = ConversationTurn(Reply(spoken=reply.text), None)
    response = Response(
        memory, Phrasing("zh" if is_chinese(reply.text) else "en"), turn, parse_reply(reply.text)
    )
    answer_by_rules(response)
    return response


def build_choices(replies: Sequence[LabeledReply]) -> tuple[ChoiceSet, ChoiceSet]:
    """Returns the choices of an act, and those of facts."""
    act_choices, fact_choices = ChoiceSet(), ChoiceSet()
    for reply in replies:
        response = build_response(reply)
        acts = {act: act_choices.add_candidate(item) for act, item in list_act_candidates(response).items()}
        act_choices.add_choice(acts.pop(reply.act), acts.values())
        if reply.act not in (Act.ONE_FACT, Act.SEVERAL_FACTS):
            continue
        facts = {
            key: fact_choices.add_candidate(item) for key, item in extract_fact_features(response).items()
        }
        for index in [facts.pop(key) for key in reply.expected_keys]:
            fact_choices.add_choice(index, facts.values())
        # "No fact" is also the threshold between the facts of a compound question and the others.
        if reply.act is Act.SEVERAL_FACTS or not reply.expected_keys:
            fact_choices.add_choice(facts.pop(None), facts.values())
    return act_choices, fact_choices


def is_expected_response(response: Response, reply: LabeledReply) -> bool:
    """Returns whether `response` has exactly the requested facts, and the right yes or no to a read-back."""
    if reply.act is Act.CONFIRMATION:
        return response.line in (Line.CONFIRM, Line.CONSENT)
    if reply.act is Act.OBJECTION:
        return response.line in (Line.NO_CHANGE, Line.NONE, Line.DECLINE)
    return {*response.answers, *response.listed_keys} == set(reply.expected_keys)


def print_accuracy(replies: Sequence[LabeledReply]) -> None:
    """Prints, for each act, the ratio of expected responses without and with the classifier."""
    outcomes = defaultdict[str, list[tuple[bool, bool]]](list)
    for reply in replies:
        response = build_response(reply)
        was_expected = is_expected_response(response, reply)
        review_response(response)
        name = "missing fact" if reply.act is Act.ONE_FACT and not reply.expected_keys else reply.act
        for group in (name, "all"):
            outcomes[group].append((was_expected, is_expected_response(response, reply)))
    for group, pairs in sorted(outcomes.items()):
        before, after = np.mean(pairs, axis=0)
        print(
            f"{group}: {len(pairs)} replies, {before:.1%} by the rules alone, {after:.1%} with the classifier"
        )


def main() -> None:
    """Writes the weights file."""
    replies, held_out_replies = list[LabeledReply](), list[LabeledReply]()
    agents = read_agents()
    for index, agent in enumerate(agents):
        (replies if index % _HOLD_OUT_INTERVAL else held_out_replies).extend(
            ReplyComposer(agent, agents).compose_replies()
        )
    act_choices, fact_choices = build_choices(replies)
    table = act_choices.fit_weights() | fact_choices.fit_weights()
    rows = [
        f"{json.dumps(row, ensure_ascii=False)}:"
        + json.dumps(columns, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        for row, columns in sorted(table.items())
    ]
    WEIGHTS_PATH.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")
    print(f"Fitted {sum(map(len, table.values()))} weights to {len(replies)} replies")
    print_accuracy(held_out_replies)


if __name__ == "__main__":
    main()
