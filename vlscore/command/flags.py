"""The commands' flags for a request's fields, derived from `contract/fields.py`."""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from ..contract.fields import Flag, RequestFields

Command = Callable[..., None]


def request_flags(name: str) -> Callable[[Command], Command]:
    """Give a command a flag for each field that is declared to suit the command `name`.

    Their values reach its `fields` parameter, as a dict with None for each flag that was left out.
    """
    flags = [
        _parameter(field.alias or field_name, field, flag)
        for field_name, field in RequestFields.model_fields.items()
        for flag in field.metadata
        if isinstance(flag, Flag) and name in flag.commands.split()
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            fields = {flag.name: _field_value(given.pop(flag.name)) for flag in flags}
            command(fields=fields, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "fields"]
        parameters = [*own, *flags]
        # Typer reads both of these.
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_flags

    return decorate


def _parameter(name: str, field: FieldInfo, flag: Flag) -> inspect.Parameter:
    """The flag's parameter. Typer only parses its value, which the request's model then checks."""
    types = list(_plain_types(field.annotation))
    kind = next((kind for kind in (bool, int, float) if kind in types), str)
    choices = [choice for choice in types if isinstance(choice, str)]
    spelling = f"--{name.replace('_', '-')}"
    if kind is bool and field.default is not False:
        spelling += f"/--no-{spelling[2:]}"
    option = Option(
        spelling,
        *([flag.short] if flag.short else []),
        help=(field.description or "").replace("`", ""),
        metavar="|".join(choices) or None,
        show_default="on" if field.default is True else False,
    )
    value_type: Any = list[str] if flag.repeats else kind
    annotation: Any = Annotated[value_type | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _plain_types(annotation: Any) -> Iterator[Any]:
    """The types and literal values within an annotation."""
    arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        yield from arguments
    elif not arguments:
        yield annotation
    else:
        for argument in arguments[:1] if get_origin(annotation) is Annotated else arguments:
            yield from _plain_types(argument)


def _field_value(value: Any) -> Any:
    """A flag that may be repeated and was given once is plain text, which may hold commas."""
    if isinstance(value, list) and len(value) < 2:
        return value[0] if value else None
    return value
