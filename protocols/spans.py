"""The timing of a session's runs, tools and spoken turns, worked out from what is stored."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator

from .events import Event
from .records import CallRecord
from .wire import Json


def spans(events: list[Event], calls: list[CallRecord]) -> Iterator[Json]:
    """Give spans in ADK-Rust's shape, with one trace for each run or call."""
    by_invocation: defaultdict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_invocation[event.invocation_id].append(event)
    for call in calls:
        trace, began = call.invocation_id, call.start_time
        yield _span("call", trace, began, call.end_time or began, {"close_code": call.close_code})
        for turn in call.turns:
            stages = turn.model_dump(include={"recognition", "model", "synthesis"})
            yield _span("reply delay", trace, began + turn.at - turn.total, began + turn.at, stages)
    called = {call.invocation_id for call in calls}
    for trace, group in by_invocation.items():
        if trace not in called and any(event.parts for event in group):
            last = max(event.timestamp for event in group)
            yield _span("run", trace, group[0].timestamp, last, {"events": len(group)})
        asked = {p.function_call.id: e for e in group for p in e.parts if p.function_call}
        for event in group:
            for result in filter(None, (part.function_response for part in event.parts)):
                began = asked.get(result.id, event).timestamp
                yield _span(f"tool {result.name}", trace, began, event.timestamp, {"id": result.id})


def _span(name: str, trace: str, start: float, end: float, attributes: Json) -> Json:
    return {
        "name": name,
        "span_id": _digest(f"{trace} {name} {start} {attributes}", 16),
        "trace_id": _digest(trace, 32),
        "start_time": round(start * 1e9),
        "end_time": round(end * 1e9),
        "attributes": {"invocation_id": trace, **attributes},
    }


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]
