"""Classifies a single word by how likely it is to be part of a personal name."""

import re
from enum import IntEnum
from functools import lru_cache

from voicetestops.text.lexicon import LazyPattern
from voicetestops.text.numbers import DIGITS_BY_WORD
from voicetestops.text.word_data import get_word_frequency, is_listed_name


class WordClass(IntEnum):
    """Ordered from the least to the most likely to be a name."""

    #: Never a name: "the", "thanks", "account".
    STOP = 0
    #: A frequent word that no list has as a name: "interested".
    ORDINARY = 1
    #: A frequent word that is also a name: "bill", "young".
    AMBIGUOUS = 2
    #: An infrequent or foreign word: "banter", "raghav".
    RARE = 3
    #: A listed name that is no frequent word: "maria".
    NAME = 4


def split_keywords(text: str) -> tuple[str, ...]:
    """Returns the whitespace-separated words of a keyword list."""
    return tuple(text.split())


HESITATIONS = frozenset(["uh", "uhh", "uhm", "um", "umm", "er", "erm", "ah", "eh", "hm", "hmm", "mm", "mhm"])
#: Function words, interjections, and the words with which speakers ask for and label personal data.
STOP_WORDS = frozenset(
    (
        *HESITATIONS,
        *DIGITS_BY_WORD,
        *split_keywords(
            """
            agent cancel correct exactly help human later never operator pardon
            put repeat representative skip stop use
            a about actually after again all alright alrighty already also am an and any anything
            are as at back be because been before but by bye can cannot cant certainly could course
            did didnt do does doesnt dont either else for from get give go goodbye gonna got gotcha
            great had has have he hello her here hey hi him his hold how however i if im in is it
            its ive just kindly know let lets like lol maam madam maybe me mine much my nah need no
            nope not nothing now of ok okay on or our out perfect please pls really same see she
            should sir so some sorry still sure thank thanks thankyou that thats the their them then
            there these they this those thx to today tomorrow tonight too under unfortunately up us
            very wait wanna want was we welcome well were what whats when where which who why with
            would yea yeah yep yes you your yours yup account acct address birth birthday code
            customer date dob email id name number order passcode password phone pin spelled spelt
            surname user username zip zipcode afternoon evening morning vs incorrect invalid
            misspelt missing required unknown wrong monday tuesday wednesday thursday friday
            saturday sunday january february march july september october november december а в вас
            вам во вот да день добрый есть здравствуйте и из к как конечно меня мне мой моя можно на
            не нет но номер ну нужно нужна нужен о по пожалуйста привет с спасибо у хорошо хотел
            хотела хочу что это я ạ à cần chào cho của dạ đây được em không là mình muốn nhé ở số
            tên tôi và vâng xin bonjour et hola ich ist je mi quiero und y yo
            """
        ),
    )
)
#: Surnames in Vietnamese, Korean and Chinese that equal an English stop word.
CAPITALIZED_NAME_WORDS = frozenset(("An", "Do", "He", "Oh", "So", "To"))

#: A word with a higher count is ordinary English, and not merely a name that subtitles write in lower case.
_MAX_RARE_FREQUENCY = 2500
_MAX_NAME_FREQUENCY = 10_000
_INFLECTION_SUFFIXES = (
    "ed",
    "ing",
    "ly",
    "able",
    "ible",
    "tion",
    "ment",
    "ness",
    "ful",
    "ous",
    "ive",
    "ic",
    "ian",
)
_CONTRACTION_SUFFIXES = ("'m", "'d", "'t", "'s", "'ll", "'re", "'ve")
#: Names that the lists lack.
_UNLISTED_NAMES = split_keywords("april may june august summer autumn hope faith joy sky sunny")

#: A word or one Chinese character. The first alternative skips the "n" of a line break in quoted JSON.
TOKEN = LazyPattern(r"\\[nrt]|[\u3400-\u9fff]|(?:[^\W_\u3400-\u9fff]++[\u0300-\u036f]*+)++")
_PUNCTUATION_TO_SPACE = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
_ALPHABETIC_NON_ASCII = re.compile("[À-ӿḀ-ỿ]")


@lru_cache(maxsize=16384)
def classify_word(word: str) -> WordClass:
    """Returns the class of `word`, whatever its letter case."""
    word = word.lower().replace("’", "'")
    if word in STOP_WORDS or word.endswith(_CONTRACTION_SUFFIXES):
        return WordClass.STOP
    if word in _UNLISTED_NAMES:
        return WordClass.AMBIGUOUS
    if "-" in word.strip("-"):
        return max(min(map(classify_word, word.split("-"))), WordClass.ORDINARY)
    frequency = get_word_frequency(word)
    if is_listed_name(word):
        return WordClass.NAME if frequency <= _MAX_NAME_FREQUENCY else WordClass.AMBIGUOUS
    if frequency > _MAX_RARE_FREQUENCY or (frequency and word.endswith(_INFLECTION_SUFFIXES)):
        return WordClass.ORDINARY
    return WordClass.RARE


def fold_case_keeping_offsets(text: str) -> str:
    """Returns `text` in lower case and with ASCII apostrophes. Every character keeps its offset."""
    if text.isascii():
        return text.lower()
    # `lower` turns "İ" into two characters, and does not equate the two forms of i or of sigma.
    return text.replace("İ", "i").lower().replace("ı", "i").replace("ς", "σ").replace("’", "'")


def list_tokens(folded_text: str) -> list[str]:
    """Returns the matches of `TOKEN`."""
    if folded_text.isascii() and "\\" not in folded_text:
        # `bytes.translate` takes a fifth of the time of `str.translate`.
        return folded_text.encode().translate(_PUNCTUATION_TO_SPACE).decode().split()
    return TOKEN.regex.findall(folded_text)


def locate_tokens(folded_text: str, tokens: list[str]) -> list[int]:
    """Returns the start offset of each token in the result of `list_tokens`."""
    offsets = []
    end = 0
    for token in tokens:
        offsets.append(start := folded_text.index(token, end))
        end = start + len(token)
    return offsets


@lru_cache(maxsize=256)  # Several detectors ask about one text in a row.
def collect_tokens(folded_text: str) -> frozenset[str]:
    """Returns the distinct matches of `TOKEN`."""
    return frozenset(list_tokens(folded_text))


def can_match(folded_text: str, english_keywords: frozenset[str]) -> bool:
    """Returns whether the text has one of `english_keywords`, or letters of another alphabetic language.

    It is a prefilter, ten times as fast as a pattern with many alternatives.
    """
    return not english_keywords.isdisjoint(collect_tokens(folded_text)) or (
        not folded_text.isascii() and has_foreign_letter(folded_text)
    )


@lru_cache(maxsize=256)
def has_foreign_letter(text: str) -> bool:
    """Returns whether `text` has an accented, Greek or Cyrillic letter."""
    return _ALPHABETIC_NON_ASCII.search(text) is not None
