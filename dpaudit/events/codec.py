"""Events as strict JSON."""

import json
from functools import cache
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from dpaudit.events.event import AllOf, Among, Binned, Event, Interval, Scored
from dpaudit.events.given import UserEvent, as_event


def event_to_json(event: Event) -> dict[str, Any]:
    """The event's definition. Of a user's predicate only the name can be kept."""
    if isinstance(event, UserEvent):
        return {"kind": "user", "name": event.name}
    data: dict[str, Any] = json.loads(_adapter().dump_json(event))
    return data


def event_from_json(data: Any, user_event: Any = None) -> Event:
    """The event that `event_to_json` described; `user_event` stands in for a user's predicate."""
    if isinstance(data, dict) and data.get("kind") == "user":
        if user_event is None:
            raise ValueError(f"the event {data.get('name')} is the user's own: give it again")
        return as_event(user_event)
    try:
        event = _adapter().validate_python(data)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "kind"
        raise ValueError(f"the event is malformed at {place}: {fault['msg']}") from None
    try:
        _ = str(event), event([0.0, 0.0])
    except (IndexError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"the event is malformed: its parts do not fit together ({error})"
        ) from None
    return event


@cache
def _adapter() -> TypeAdapter[Event]:
    learned = Annotated[Interval | Among | AllOf | Scored | Binned, Field(discriminator="kind")]
    return TypeAdapter(learned, config=ConfigDict(ser_json_inf_nan="strings", extra="forbid"))
