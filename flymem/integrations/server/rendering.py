"""From a template and its values to a response, and the words in which the page shows things."""

from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from flymem.integrations.tools.definitions import as_text
from flymem.memory import Hit
from flymem.memory.context import excerpt

_REASONS = {
    "Close in meaning": "meaning either_match",
    "Like the best matches": "like_best",
    "Has the words searched for": "keywords keyword_strength all_keywords exact_term brevity",
    "What was said around it": (
        "answers_question follows_match draws_reply continues_topic exchange_keywords window_keywords "
        "window_meaning"
    ),
    "The rest of its session": "session_meaning session_keywords session_hits",
    "Who said it, or who it is about": "speaker about_speaker by_assistant",
    "When it was said": "date within_period said_by_then last_time fresh later",
    "Reads like a fact": (
        "tells_when statement first_person specifics opens_session substance length tells_of_change"
    ),
    "Seems to be an update": "update",
    "Seems to be outdated": "outdated",
    "An earlier value, as asked for": "earlier_value",
    "Replaces a match, or is replaced": "replacement",
    "Repeats a better match": "repeat",
    "Base score": "setting",
}
REASON_OF = {signal: reason for reason, signals in _REASONS.items() for signal in signals.split()}
_LEAST_SHOWN = 0.005
_TITLES = {403: "Not allowed", 404: "Not found", 409: "Changed meanwhile", 503: "Memory is unavailable"}


class Reason(NamedTuple):
    words: str
    points: float
    share: float
    """Its size against the strongest reason's, up to 1."""
    signals: list[str]


def reasons(hit: Hit) -> list[Reason]:
    """A hit's signals, summed under words that a person can read, the most helpful first."""
    groups: dict[str, dict[str, float]] = {}
    for signal, points in hit.explain().items():
        groups.setdefault(REASON_OF.get(signal, signal.replace("_", " ").capitalize()), {})[signal] = points
    sums = {words: sum(parts.values()) for words, parts in groups.items()}
    strongest = max(map(abs, sums.values()), default=1.0)
    return [
        Reason(words, points, abs(points) / strongest, list(groups[words]))
        for words, points in sorted(sums.items(), key=lambda item: -item[1])
        if abs(points) >= _LEAST_SHOWN
    ]


def _day(moment: datetime | None) -> str:
    return f"{moment.day} {moment:%B} {moment.year}" if moment else "Undated"


def _minute(moment: datetime | None) -> str:
    return f"{_day(moment)}, {moment:%H:%M %Z}" if moment else "Undated"


def _counted(count: int, one: str = "memory", many: str = "memories") -> str:
    return f"{count:,} {one if count == 1 else many}"


_TEMPLATES = Environment(
    loader=PackageLoader("flymem.integrations.server"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "day": _day,
    "minute": _minute,
    "counted": _counted,
    "excerpt": excerpt,
    "reasons": reasons,
    "json": as_text,
}


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    text = _TEMPLATES.get_template(f"{template}.html").render({"visit": None} | values)
    return HTMLResponse(text.encode(errors="replace"), status)


def problem(status: int, reason: str, **values: Any) -> HTMLResponse:
    return render("problem", status, title=_TITLES.get(status, "That did not work"), reason=reason, **values)
