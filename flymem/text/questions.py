"""What a question asks for, by its wording: in English, and more roughly in six other languages.

Each function takes the question in lower case, with single spaces.
"""

import re
from collections.abc import Callable

from flymem.text.english import STOP_WORDS

# The words that frame a question are rare in answers, so BM25 would prize them.
_QUESTION_WORDS = """
    after ago all before between both can currently during ever kind kinds list many mention mentioned might
    much now often originally please remind sort type types whats will der die das den dem des ein eine ist
    sind war wer wie wo wann welche welcher welches ich mein meine meinen wir unser unsere haben hat habe el
    la los las es que cual cuanto cuando donde quien mi mis de en le les est quel quelle quels qui mon ma
    mes je какои какая какие что где когда кто сколько мои моя у в на
"""
FRAMING = STOP_WORDS | frozenset(_QUESTION_WORDS.split())

FRAMING_UNSPACED = re.compile(
    "什么时候|为什么|什么|怎么样?|多少|哪[里儿些个家天]?|是不是|有没有|我们?|[的是了吗呢啥谁]|ですか|ますか|でしたか|[何誰]|どこ|いつ|いくら"
)

_SMALL_TALK = """
    add anything around back beginning big bring brought came catch channel chat chats chatted chatting come
    conversation cover covered days deal dealing decide decided discuss discussed discussing doing down
    earlier early end events everything first focus focused get go going gone got half happen happened
    happening help helped highlights important key last late lately latest leave left life log logged main
    message messaging mind most new news note noted notes off other out over points previous recap recent
    recently record said say saying session share shared speak spoke spoken start stuff summarise summarize
    summary talk talked talking tell telling text texted texting things through time told topics up update
    updates us week went work worked working write wrote
"""
NO_TOPIC = FRAMING | frozenset(_SMALL_TALK.split())
_ONE_FACT = re.compile(r"^(?:who|when|why|how m|where(?! (?:did we (?:leave|get)|were we|had we)))")
_TALK_ELSEWHERE = re.compile(
    r"gesprochen|besprochen|geredet|erzählt|thema|worum|\blos\b|passiert|habla|cont[ée]|pas[óo]|parl[ée]|racont"
    r"|passé|говорил|обсужда|было|происходил|рассказ|聊|说了|谈|发生|話|あった"
)


def _any_of(words: str, unspaced: str = "") -> Callable[[str], int]:
    """Counts a question's cues: whole words, and those of unspaced scripts. A line break divides two."""
    # A leading \W, unlike \b, lets the search skip from word to word.
    spaced = re.compile(r"\W(?:{})\b".format("|".join(map(str.strip, words.strip().splitlines())))).findall
    joined = re.compile(unspaced or "(?!)").findall
    return lambda question: len(spaced(" " + question)) + (0 if question.isascii() else len(joined(question)))


SEVERAL = _any_of(
    r"""
    list|all|every|everything|both|total|how many (?:\w+ ){1,3}(?:have|has|did)|name (?:the|some)
    (?:what|which|who)(?: \w+){0,3} (?:are|were|have|has)|(?:what|which) (?:\w+ )?\w\w+[^\Wsiu]s(?<! does)
    alle|welche \w+ (?:hab|haben|habe|sind)|todos|todas|cuáles|qué \w+s|quel(?:le)?s|tou(?:te)?s|каки[ех]|все
    """,
    "哪些|所有|都有|全部|すべて",
)
PAST = _any_of(
    r"""
    before|original(?:ly)?|initial(?:ly)?|previous(?:ly)?(?! (?:chat|conversation|session))|prior|earlier
    former(?:ly)?|used? to|at first|(?:was|were|did)\b.{0,40}\bfirst|old(?<!how old)|back (?:then|when|in)
    at the (?:start|beginning)|to begin with|früher\w*|vorher|vor|ursprünglich\w*|alten?|antes|anterior
    al principio|originalmente|avant|ancien\w*|au départ|раньше|прежн\w+|изначально|сначала|до
    """,
    "以前|之前|原来|原本|最早|最初|前は|前の|元々|もともと",
)
PRESENT = _any_of(
    """
    now|nowadays|current(?:ly)?|these days|still|latest|newest|most recent(?:ly)?|at the moment|last time
    jetzt|aktuell(?:en?)?|noch|ahora|todavía|maintenant|encore|сейчас|теперь
    """,
    "现在|目前|最近|今は|今の",
)
PAST_TENSE = _any_of("did|was|were|had")
# "When" asks unless a subject follows it, as in "when I travel"; and even then after "remind me" or "know".
WHEN = _any_of(
    r"""
    when(?! (?:i|we|he|she|they|you|it|the|my|our|a|\w+ing)\b)|(?:me|know|remember|recall) when|how long
    (?:what|which) (?:year|month|day|date)|wann|cuándo|quand|когда
    """,
    "什么时候|哪天|いつ",
)
OF_THE_ASSISTANT = _any_of(
    r"you(?:r|'d)? (?:\w+ )?(?:said|say|tell|told|g[ai]ve|suggest|recommend|wr[io]te|advi|mention|provid)\w*"
)
LAST_TIME = _any_of(
    """
    last time|(?:last|previous|latest|most recent) (?:chat|conversation|session|talk|call|entry|entries)
    le(?:ave|ft) off|(?:we|they) last|letzte[sn] mal|zuletzt|última vez|dernière fois
    прошлый раз|последний раз
    """,
    "上次|上回|前回|この前",
)
LATELY = _any_of("lately|recently|the other day|in letzter zeit|últimamente|récemment|недавно", "最近")
_ENGLISH = _any_of("what|which|who|whom|whose|where|when|why|how|the|my|our|is|are|did|does|of|and|with|for")
_FOREIGN = _any_of(
    r"""
    wie|wo|wer|wann|welche\w?|ich|wir|ist|der|das|mein\w*|unser\w*|qué|cuál|cuánto|dónde|quién|cómo
    el|los|mis?|quel\w*|est|je|mon|mes|les|où|combien|het|een|che|não|meu|jag|jest
    """,
    r"[^\0-\u024f\u2000-\u2bff\U0001f000-\U0001ffff]|[¿ß]",
)


def is_foreign(question: str) -> bool:
    """Whether it seems to be in another language than English."""
    signs = _FOREIGN(question)
    return signs > 0 and signs > 2 * _ENGLISH(question)


def lack_of_topic(question: str, words: list[str]) -> float:
    """1 for "what did we talk about?", falling with each of its `words` that names a subject."""
    if _TALK_ELSEWHERE.search(question):
        return 0.8
    subjects = sum(word not in NO_TOPIC for word in words) + bool(_ONE_FACT.search(question))
    return 1 / (1 + subjects) ** 2
