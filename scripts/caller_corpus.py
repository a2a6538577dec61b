"""Reads the agents of benchmarks/cases/agent-replies, and composes labeled replies from their wordings."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from voicetestops.callers.rule_based.classifier.features import Act
from voicetestops.text.questions.fact_description import describe_facts
from voicetestops.text.questions.vocabulary import AnswerType, is_chinese

CORPUS_DIRECTORY = Path(__file__).parents[1] / "benchmarks/cases/agent-replies"
_SHARED_PHRASE_COPIES = 2
_LISTS_PER_TEMPLATE = 2
#: For each agent, the number of replies with several of its single questions.
_SERIES_COUNT = 8
#: The ratios of requests for a fact that the caller lacks, and for one that it has already given.
_MISSING_RATIO = 0.12
_REPEATED_RATIO = 0.1
#: The ratio of callers with a further fact, of another agent, for which this agent never asks.
_SPARE_FACT_RATIO = 0.3
_UNPUNCTUATED_RATIO = 0.08


@dataclass(frozen=True)
class CorpusFact:
    """A fact, and the ways in which its agent asks for it."""

    keys: list[str]
    value: str
    label: str
    questions: list[str]


@dataclass
class CorpusAgent:
    """The wordings of one agent."""

    name: str
    phrases: dict[str, list[str]] = field(default_factory=dict)
    facts: list[CorpusFact] = field(default_factory=list)
    #: Questions for several facts, with the indices of those.
    compound_questions: list[tuple[list[int], str]] = field(default_factory=list)

    @property
    def is_chinese(self) -> bool:
        """Whether it speaks Chinese."""
        return is_chinese(self.phrases["readback"][0])


@dataclass(frozen=True)
class LabeledReply:
    """A reply, the state of the caller that gets it, and what it asks for."""

    text: str
    facts: dict[str, str]
    given_keys: set[str]
    act: Act
    #: The keys of the requested facts that the caller has.
    expected_keys: list[str]


def read_agents(directory: Path = CORPUS_DIRECTORY) -> list[CorpusAgent]:
    """Returns the agents of all files. README.md in `directory` has the format."""
    agents: list[CorpusAgent] = []
    for path in sorted(directory.glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("# "):
                agents.append(CorpusAgent(line[2:]))
            elif line.startswith("- "):
                keys, value, label, questions = line[2:].split("; ", 3)
                agents[-1].facts.append(CorpusFact(keys.split("/"), value, label, questions.split("|")))
            elif line.startswith("+ "):
                indices, questions = line[2:].split("; ", 1)
                agents[-1].compound_questions += [
                    ([int(index) for index in indices.split(",")], text) for text in questions.split("|")
                ]
            elif line:
                name, phrases = line.split(": ", 1)
                agents[-1].phrases[name] = phrases.split("|")
    _distribute_shared_phrases(agents, directory)
    return agents


def _distribute_shared_phrases(agents: list[CorpusAgent], directory: Path) -> None:
    """Gives each wording that suits any business to agents of its language."""
    generator = random.Random(0)
    for language in ("en", "zh"):
        pool = [agent for agent in agents if agent.is_chinese == (language == "zh")]
        for line in (directory / "shared" / f"{language}.txt").read_text(encoding="utf-8").splitlines():
            name, _, phrases = line.partition(": ")
            for phrase in phrases.split("|") if phrases else ():
                for agent in generator.sample(pool, _SHARED_PHRASE_COPIES):
                    agent.phrases[name].append(phrase)


def _get_answer_type(fact: CorpusFact) -> AnswerType | None:
    return describe_facts({fact.keys[0]: fact.value})[0].slot.answer_type


class ReplyComposer:
    """Puts each wording of one agent into a random context."""

    def __init__(self, agent: CorpusAgent, other_agents: Sequence[CorpusAgent] = ()) -> None:
        self._agent = agent
        own_types = {_get_answer_type(fact) for fact in agent.facts} - {None}
        own_keys = {key for fact in agent.facts for key in fact.keys}
        self._spare_facts = [
            fact
            for other in other_agents
            if other.is_chinese == agent.is_chinese
            for fact in other.facts
            if own_keys.isdisjoint(fact.keys) and _get_answer_type(fact) not in own_types
        ]
        self._random = random.Random(agent.name)
        self._indices = list(range(len(agent.facts)))
        self._is_chinese = agent.is_chinese

    def compose_replies(self) -> Iterator[LabeledReply]:
        """Yields at least one reply for each wording."""
        agent, phrases = self._agent, self._agent.phrases
        for index, fact in enumerate(agent.facts):
            for question in fact.questions:
                yield self._compose_request(question, [index])
        for indices, question in agent.compound_questions:
            yield self._compose_request(question, indices)
        for _ in range(_SERIES_COUNT):
            indices = self._random.sample(self._indices, self._random.choice([2, 2, 2, 3]))
            questions = [self._random.choice(agent.facts[index].questions) for index in indices]
            yield self._compose_request(self._join_questions(questions), indices)
        for template in phrases["multi"] * _LISTS_PER_TEMPLATE:
            indices = self._random.sample(self._indices, self._random.choice([2, 2, 3]))
            *labels, last_label = (agent.facts[index].label for index in indices)
            comma, conjunction = ("、", "和") if self._is_chinese else (", ", " and ")
            question = template.format(labels=comma.join(labels) + conjunction + last_label)
            yield self._compose_request(question, indices)
        for template in phrases["check"]:
            index = self._random.choice(self._indices)
            given = {index, *self._sample_indices()}
            yield self._build_reply([self._fill_template(template, index)], given, Act.CONFIRMATION)
        for name, act in [("confirm", Act.CONFIRMATION), ("negative", Act.OBJECTION)]:
            for text in phrases[name]:
                yield self._build_reply([self._format_summary(), text], self._sample_most_indices(), act)
        # A summary may follow the request to confirm it, or stand alone.
        parts = [self._choose_phrase("confirm", probability=0.6), self._format_summary()]
        yield self._build_reply(parts, self._sample_most_indices(), Act.CONFIRMATION)
        for name, act in [("change", Act.AMENDMENT), ("done", Act.RESULT)]:
            for text in phrases[name]:
                has_summary = act is Act.RESULT and self._random.random() < 0.3
                parts = [self._format_summary() if has_summary else "", text]
                yield self._build_reply(parts, self._sample_most_indices(), act)
        for name, act in [("optional", Act.OPTIONAL), ("hold", Act.HOLD), ("other", Act.OTHER)]:
            for text in phrases[name]:
                if self._random.random() < 0.2:
                    yield self._build_reply([self._format_summary(), text], self._sample_most_indices(), act)
                else:
                    given = self._sample_indices()
                    yield self._build_reply([self._choose_introduction(given), text], given, act)
        for text in [*phrases["before"], *phrases["after"]]:
            yield self._build_reply([text], self._sample_indices(), Act.OTHER)

    def _join_questions(self, questions: list[str]) -> str:
        """Returns `questions` as separate sentences, or as the clauses of one."""
        if self._random.random() < 0.6:
            return ("" if self._is_chinese else " ").join(questions)
        first, *others = questions
        clauses = [first, *(text[0].lower() + text[1:] for text in others)]
        conjunction = "，" if self._is_chinese else self._random.choice([", and ", " and "])
        return conjunction.join(text.rstrip("?.？。") for text in clauses) + questions[-1][-1]

    def _compose_request(self, question: str, indices: list[int]) -> LabeledReply:
        given = self._sample_indices() - set(indices)
        parts = [
            self._choose_introduction(given),
            self._choose_phrase("before", probability=0.2),
            question,
            self._choose_phrase("after", probability=0.2),
        ]
        draw = self._random.random()
        missing_index = indices[0] if draw < _MISSING_RATIO else None
        if draw > 1 - _REPEATED_RATIO:
            given.add(indices[0])
        act = Act.ONE_FACT if len(indices) == 1 else Act.SEVERAL_FACTS
        return self._build_reply(parts, given, act, indices, missing_index)

    def _build_reply(
        self,
        parts: list[str],
        given: set[int],
        act: Act,
        requested: list[int] | None = None,
        missing_index: int | None = None,
    ) -> LabeledReply:
        text = ("" if self._is_chinese else " ").join(part[0].upper() + part[1:] for part in parts if part)
        if self._random.random() < _UNPUNCTUATED_RATIO:
            text = " ".join(re.sub(r"[,.?!;—，。？！、：]|:(?!\d)", " ", text.lower()).split())
        facts = self._agent.facts
        keys = {
            index: self._random.choice(facts[index].keys) for index in self._indices if index != missing_index
        }
        values = {key: facts[index].value for index, key in keys.items()}
        if self._spare_facts and self._random.random() < _SPARE_FACT_RATIO:
            spare_fact = self._random.choice(self._spare_facts)
            values[self._random.choice(spare_fact.keys)] = spare_fact.value
        return LabeledReply(
            text,
            values,
            {key for index, key in keys.items() if index in given},
            act,
            [key for index, key in keys.items() if index in (requested or ())],
        )

    def _sample_indices(self) -> set[int]:
        return set(self._random.sample(self._indices, self._random.randint(0, len(self._indices))))

    def _sample_most_indices(self) -> set[int]:
        """An agent need not ask for every fact before it summarizes."""
        omitted_count = self._random.choice([0, 0, 0, 0, 1, 2, len(self._indices)])
        return set(self._random.sample(self._indices, len(self._indices) - omitted_count))

    def _choose_introduction(self, given: set[int]) -> str:
        if not given:
            return self._choose_phrase("greeting", probability=0.8)
        template = self._choose_phrase("ack", probability=0.8)
        return self._fill_template(template, self._random.choice(sorted(given)))

    def _choose_phrase(self, name: str, probability: float) -> str:
        return self._random.choice(self._agent.phrases[name]) if self._random.random() < probability else ""

    def _fill_template(self, template: str, index: int) -> str:
        fact = self._agent.facts[index]
        return template.format(label=re.sub("^(?:your|the|an?) ", "", fact.label), value=fact.value)

    def _format_summary(self) -> str:
        return self._agent.phrases["readback"][0].format(*(fact.value for fact in self._agent.facts))
