"""Tools: typed Python functions that a model may call."""

import asyncio
import inspect
import typing
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Protocol

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from callspan.protocols.errors import InvalidInput
from callspan.protocols.wire import Json

if TYPE_CHECKING:
    from .agent import Turn


class Setting:
    """Marks a parameter that the model never sees: `top_k: Annotated[int, Setting] = 5`."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    """The JSON Schema of the model's arguments."""
    run: Callable[[Json, "Turn"], Awaitable[object]]
    settings: type[BaseModel] | None = None
    long_running: bool = False
    """Its result is only an acknowledgement. The client sends the real one in a later message."""

    def check_settings(self, overrides: Json) -> Json:
        """Return validated overrides, or refuse them by name."""
        try:
            checked = (self.settings or _model(self.name, {})).model_validate(overrides)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, (self.name, *problem["loc"])))
            raise InvalidInput(
                f"ValidationError in tool_params, {place}: {problem['msg']}"
            ) from None
        return {name: getattr(checked, name) for name in overrides}


class Toolset(Protocol):
    """Tools that another program supplies, such as an MCP server."""

    def connected(self) -> AbstractAsyncContextManager[list[Tool]]: ...


def tool(function: Callable[..., Any], *, long_running: bool = False) -> Tool:
    """Describe a function by its name, its docstring and its annotations.

    A parameter annotated as `Turn` gets the current turn. A plain function runs in a thread.
    """
    from .agent import Turn

    name = function.__name__
    hints = typing.get_type_hints(function, include_extras=True)
    asked: dict[str, Any] = {}
    configured: dict[str, Any] = {}
    wants_turn = []
    for key, parameter in inspect.signature(function).parameters.items():
        if key not in hints:
            raise TypeError(f"The parameter {key!r} of the tool {name} needs a type annotation.")
        hint, required = hints[key], parameter.default is parameter.empty
        if hint is Turn:
            wants_turn.append(key)
        elif typing.get_origin(hint) is Annotated and Setting in hint.__metadata__:
            if required:
                raise TypeError(f"The setting {key!r} of the tool {name} needs a default.")
            configured[key] = hint, parameter.default
        else:
            asked[key] = hint, ... if required else parameter.default
    arguments = _model(name, asked)

    async def run(given: Json, turn: "Turn") -> object:
        values = dict(arguments.model_validate(given)) | dict.fromkeys(wants_turn, turn)
        values |= turn.tool_settings.get(name, {})
        if inspect.iscoroutinefunction(function):
            return await function(**values)
        return await asyncio.to_thread(function, **values)

    description = inspect.getdoc(function) or ""
    schema = arguments.model_json_schema()
    return Tool(name, description, schema, run, _model(name, configured), long_running)


def _model(name: str, fields: dict[str, Any]) -> type[BaseModel]:
    model: type[BaseModel] = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
    return model
