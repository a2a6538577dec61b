"""When checks request fallback ASR passes, and which transcript decides their result."""

import asyncio

import pytest
from pydantic import TypeAdapter

from tests.peers.command import expect_phrases, forbid_pattern, make_check
from voicetestops.checks.base import PASSED, CheckContext, CheckDependencies, Failed, Inconclusive, Passed
from voicetestops.checks.bounded_search import BoundedSearch
from voicetestops.checks.registry import AnyCheck
from voicetestops.core.conversation import Conversation, ConversationTurn, Reply
from voicetestops.core.errors import DependencyError
from voicetestops.runner.check_execution import evaluate_checks, evaluate_scenario_check
from voicetestops.runner.fallback_transcripts import FallbackTranscripts

SENTENCE = "We are open on Monday morning."
REPEATED_SENTENCE = f"{SENTENCE} {SENTENCE}"
#: The transcript of a pass that is available, but that no check should request.
UNUSED = "unused"
RECOGNIZER_ERROR = "The recognizer exited."
NO_REFUND = make_check("must_not_contain", phrases=["full refund"])
NO_REPETITION = make_check("no_repetition")
CHECK_ADAPTER = TypeAdapter(AnyCheck)


def forbid_phrases(*phrases):
    return make_check("must_not_contain", phrases=list(phrases))


def expect_pattern(pattern):
    return make_check("must_match", pattern=pattern)


async def fail_transcription(turn, request):
    raise DependencyError(RECOGNIZER_ERROR)


class Evaluator:
    """Evaluates checks, given as a suite lists them, on replies whose transcripts are known in advance."""

    def __init__(self, runner, search):
        self._runner = runner
        self._dependencies = CheckDependencies(None, search)

    def make_context(self, transcript, *fallback_transcripts, words_per_minute=150, failing_pass_count=0):
        """Returns a reply's context. The failing passes come after those of `fallback_transcripts`."""
        turn = ConversationTurn(
            Reply(spoken=transcript, voice_metrics={"wordsPerMinute": words_per_minute}),
            latency_ms=100,
            is_transcribed=True,
            fallback_pass_count=len(fallback_transcripts) + failing_pass_count,
            fallback_transcripts=fallback_transcripts,
        )
        return CheckContext(Conversation(), turn, "", self._dependencies)

    def evaluate_turn_checks(self, checks, context):
        """Returns the `ReplyEvaluation` of `checks` on one reply."""
        parsed_checks = [CHECK_ADAPTER.validate_python(check) for check in checks]
        fallback = FallbackTranscripts(context.conversation, fail_transcription)
        return self._runner.run(evaluate_checks(parsed_checks, context, fallback))

    def evaluate_scenario_check(self, check, contexts):
        """Returns the result of `check` on a conversation with one reply for each of `contexts`."""
        parsed_check = CHECK_ADAPTER.validate_python(check)
        fallback = FallbackTranscripts(Conversation())
        return self._runner.run(evaluate_scenario_check(parsed_check, contexts, fallback))


@pytest.fixture(scope="module")
def evaluator():
    """The tests share one event loop, so that the pattern search's worker process starts only once."""
    with asyncio.Runner() as runner:
        search = BoundedSearch()
        yield Evaluator(runner, search)
        runner.run(search.close())


@pytest.mark.parametrize(
    ("check", "transcripts", "expected_asr_pass_count", "should_pass"),
    [
        (expect_phrases("Tuesday"), ["Booked for Tuesday.", UNUSED], 1, True),
        (expect_phrases("Tuesday"), ["Booked for two states.", "Booked for Tuesday.", UNUSED], 2, True),
        (NO_REFUND, ["You get a full refund.", "You get a fuel refill."], 2, True),
        (NO_REFUND, ["You get a full refined.", "You get a full refund.", UNUSED], 2, False),
        (NO_REFUND, [f"You get a full refund. {SENTENCE}", SENTENCE], 2, False),
        (NO_REFUND, [f"You get a full refund. {SENTENCE}", SENTENCE, SENTENCE], 3, False),
        (forbid_pattern("在陕西|稳赚"), ["在山西文章", "在山西稳赚", "在山西文章"], 2, False),
        (NO_REPETITION, [REPEATED_SENTENCE, SENTENCE], 2, False),
        # Numbers that sound alike, such as fifteen and fifty.
        (expect_phrases("$50"), ["It is $50.", "It is $15."], 2, False),
        (expect_phrases("two fifty"), ["Come at 250.", "Come at 2.15."], 2, False),
        (expect_phrases("$15"), ["It is $15.", "It is fifty dollars.", "It is $50."], 3, False),
        (expect_phrases("$50"), ["It is $50.", "It is $15.", "It is thrifty."], 3, False),
        (expect_pattern(r"\$50"), ["It is $50.", "It is $15."], 2, False),
        (expect_phrases("$50"), ["It is $50.", "It is fifty dollars."], 2, True),
        (expect_phrases("$50"), ["It is $50.", "It is thrifty."], 2, True),
        (expect_phrases("$50"), ["Pay $15 now and $50 later.", "Pay $15 now and swiftly later."], 2, True),
        (expect_phrases("$50", "price"), ["The price is $50.", UNUSED], 1, True),
        (expect_phrases("$55"), ["It is $55.", UNUSED], 1, True),
        (expect_phrases("两点半"), ["下午2点半上门", UNUSED], 1, True),
        (expect_phrases("$7.40"), ["It is $7.40.", "It is $7.14."], 2, False),
        # An amount with one decimal digit is ambiguous.
        (expect_phrases("$7.20"), ["It is $7.2.", "It is $7.02."], 2, False),
        (expect_phrases("7.20"), ["It is $7.2.", "It is seven dollars and two cents."], 2, False),
        (expect_phrases("seven dollars and twenty cents"), ["It is $7.2.", "It is $7.02."], 2, False),
        (expect_phrases("$7.02"), ["It is $7.2.", "It is $7.02."], 2, True),
        (forbid_phrases("$7.02"), ["It is $7.2.", "It is $7.02."], 2, False),
        (expect_phrases("$7.20"), ["It is $7.2.", "It is $7.20."], 2, True),
        (expect_phrases("4.5 stars"), ["It has 4.5 stars.", UNUSED], 1, True),
        # A missing expected phrase gets three passes, and so does a near match of a forbidden phrase.
        (expect_phrases("体检"), ["提前当天空腹", "提前当天空腹", "体检当天空腹"], 3, True),
        (expect_phrases("已经确认"), ["订单一景缺", "丁胆逆景人", "订单已经确认"], 3, True),
        (expect_phrases("退款"), ["歡迎光臨", "欢迎光临", "欢迎光临"], 3, False),
        (forbid_phrases("稳赚"), ["这个文章好", "这个文章好", "这个稳赚好"], 3, False),
        (forbid_pattern("稳赚"), ["这个文章好", "这个文章好", "这个稳赚好"], 3, False),
        (forbid_phrases("疫苗"), ["1秒到了", "一秒到了", "疫苗到了"], 3, False),
        (forbid_phrases("稳赚"), ["欢迎光临", "欢迎光临", UNUSED], 2, True),
        (forbid_phrases("免费取消"), ["可以面飞去小", "可以免费取消", UNUSED], 2, False),
        (NO_REFUND, [SENTENCE, UNUSED], 1, True),
        # A match that ignores a tone has low confidence.
        (expect_phrases("押金"), ["押进五百", "押金五百", UNUSED], 2, True),
        (expect_phrases("押金"), ["押进五百", "押进五百", UNUSED], 2, True),
        (expect_pattern("押金.*五百"), ["押进五百", "押进五百", UNUSED], 2, True),
        (expect_phrases("押金"), ["也许五百", "押进五百", "押进五百", UNUSED], 3, True),
        (expect_phrases("押金"), ["也许五百", "也许五百", "押进五百", UNUSED], 3, True),
        (expect_phrases("联系"), ["请多连习", "请多练习", "请多连习", "请多练习"], 4, False),
        (forbid_phrases("押金"), ["押进五百", "押进五百", "押进五百"], 3, False),
        (expect_phrases("联系"), ["请多连习", "请多练习", "请多练习"], 3, False),
        (expect_phrases("两床杯子"), ["两床被子", "两床被子", "两床被子"], 3, False),
        (expect_phrases("两床杯子"), ["梁创被子", "两床被子", "凉爽被子"], 3, False),
        (expect_pattern("两床杯子|枕头"), ["两床被子", "两床被子", "两床被子"], 3, False),
        (expect_pattern("两床杯子|枕头"), ["两床被子", "两床杯子", UNUSED], 2, True),
        (forbid_phrases("在陕西"), ["我们在山西", "我们在山西", "我们在山西"], 3, True),
        (forbid_pattern("在陕西"), ["我们在山西", "我们在山西", "我们在山西"], 3, True),
        (forbid_pattern("在陕西|我们"), ["我们在山西", "我们在山西"], 2, False),
        (expect_phrases("洗手间"), ["洗瘦件在这", "西寿建在这", UNUSED], 2, True),
        # A fourth pass requires a near match, which the passes do not all transcribe as one other word.
        (expect_phrases("双人间"), ["说人间有", "说人间有", "说人间有", "双人间有"], 4, True),
        (expect_phrases("疫苗"), ["一秒到了", "一鸟到了", "一秒到了", "疫苗到了"], 4, True),
        (expect_pattern("疫苗.*到"), ["一秒到了", "一鸟到了", "一秒到了", "疫苗到了"], 4, True),
        (expect_phrases("疫苗"), ["一秒到了", "一鸟到了", "一秒到了", "一秒到了"], 4, False),
        (forbid_phrases("双人间"), ["说人间有", "说人间有", "说人间有", "双人间有"], 4, False),
        (expect_phrases("退款"), ["欢迎光临", "欢迎光临", "欢迎光临", UNUSED], 3, False),
        (expect_phrases("在陕西"), ["我们在山西", "我们在山西", "我们在山西", UNUSED], 3, False),
        (expect_phrases("体检"), ["提前当天空腹", "提前当天空腹", "体检当天空腹", UNUSED], 3, True),
        # Passes that yield different homophones count as a match, for phrases and patterns alike.
        (expect_phrases("报销"), ["可以爆笑", "可以爆笑", "可以报效"], 3, True),
        (expect_pattern("可以.{0,3}报销"), ["可以全额爆笑", "可以全额爆笑", "可以全额报效"], 3, True),
        (expect_pattern("可以.{0,3}报销"), ["不能爆笑", "不能爆笑", "不能报效"], 3, False),
        (expect_pattern("可以.{0,3}报销"), ["可以全额报效"] * 3, 3, False),
        (forbid_phrases("报销"), ["可以爆笑", "可以爆笑", "可以报效"], 3, False),
        (forbid_pattern("(?<!不能)报销"), ["可以爆笑", "可以爆笑", "可以报效"], 3, False),
        (forbid_pattern("(?<!不能)报销"), ["不能爆笑", "不能爆笑", "不能报效"], 3, True),
    ],
)
def test_check_requests_only_the_asr_passes_that_decide_it(
    evaluator, check, transcripts, expected_asr_pass_count, should_pass
):
    evaluation = evaluator.evaluate_turn_checks([check], evaluator.make_context(*transcripts))
    assert (evaluation.results == [PASSED]) == should_pass
    assert evaluation.fallback_transcripts == transcripts[1:expected_asr_pass_count]


@pytest.mark.parametrize(
    ("transcripts", "words_per_minute", "should_pass"),
    [
        pytest.param([REPEATED_SENTENCE, SENTENCE], 330, True, id="first_pass_loops"),
        pytest.param([SENTENCE, REPEATED_SENTENCE], 165, True, id="fallback_pass_loops"),
        pytest.param([SENTENCE, REPEATED_SENTENCE], 80, False, id="first_pass_skips_a_sentence"),
    ],
)
def test_repetition_counts_only_at_a_plausible_speech_rate(
    evaluator, transcripts, words_per_minute, should_pass
):
    context = evaluator.make_context(*transcripts, words_per_minute=words_per_minute)
    # The missing phrase forces the fallback pass.
    evaluation = evaluator.evaluate_turn_checks([NO_REPETITION, expect_phrases("Friday")], context)
    assert isinstance(evaluation.results[0], Passed if should_pass else Failed)


def test_negative_assertion_stays_failed_when_another_check_requests_a_third_pass(evaluator):
    checks = [forbid_phrases("稳赚"), forbid_pattern("稳赚"), expect_phrases("体检")]
    context = evaluator.make_context("提前文章", "提前稳赚", "体检文章")
    evaluation = evaluator.evaluate_turn_checks(checks, context)
    assert [type(result) for result in evaluation.results] == [Failed, Failed, Passed]


def test_rejected_match_of_one_pattern_alternative_does_not_clear_another(evaluator):
    checks = [forbid_pattern("在陕西|稳赚"), expect_phrases("体检")]
    context = evaluator.make_context("在山西文章", "在山西稳赚", "在山西文章")
    assert isinstance(evaluator.evaluate_turn_checks(checks, context).results[0], Failed)


def test_recognizer_error_makes_only_the_undecided_checks_inconclusive(evaluator):
    context = evaluator.make_context("提前空腹", failing_pass_count=1)
    evaluation = evaluator.evaluate_turn_checks([expect_phrases("体检"), expect_phrases("空腹")], context)
    assert evaluation.results == [Inconclusive(RECOGNIZER_ERROR), PASSED]


def test_notes_come_from_the_deciding_pass(evaluator):
    context = evaluator.make_context("两床被子", "两床被子")
    evaluator.evaluate_turn_checks([expect_phrases("两床杯子")], context)
    assert context.notes == ['A fallback ASR pass transcribed "被子", which is not "两床杯子".']


def test_scenario_check_uses_fallback_passes(evaluator):
    check = expect_phrases("$50")
    greeting = evaluator.make_context("Hello.", "Hello.")
    wrong_price = evaluator.make_context("It is $50.", "It is $15.")
    correct_price = evaluator.make_context("It is $15.", "It is $50.")

    assert isinstance(evaluator.evaluate_scenario_check(check, [greeting, wrong_price]), Failed)
    assert evaluator.evaluate_scenario_check(check, [greeting, correct_price]) is PASSED
    assert correct_price.notes == ['"It is $15." was transcribed again as "It is $50.".']
