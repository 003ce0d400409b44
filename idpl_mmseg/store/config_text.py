"""Configs as Python text and back, for plain data only. No string is ever run as code."""

from __future__ import annotations

import ast
import keyword
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import InputError

_WIDTH = 100


class Variable(str):
    """Written as a name, not as a string."""


def _atom(value: object) -> str:
    if isinstance(value, Variable):
        return str(value)
    if isinstance(value, str):
        # MMEngine replaces {{ … }} in a config's text before Python reads it.
        return repr(value).replace("{{", r"\x7b\x7b")
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _parts(value: object) -> tuple[str, list[tuple[str, object]], str] | None:
    if isinstance(value, Mapping):
        if all(
            isinstance(k, str) and re.fullmatch(r"(?a)[^\W\d]\w*", k) and not keyword.iskeyword(k)
            for k in value
        ):
            return "dict(", [(f"{key}=", item) for key, item in value.items()], ")"
        return "{", [(f"{_atom(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, list):
        return "[", [("", item) for item in value], "]"
    if isinstance(value, tuple):
        return "(", [("", item) for item in value], ")"
    return None


def _flat(value: object) -> str:
    if (parts := _parts(value)) is None:
        return _atom(value)
    opening, items, closing = parts
    lone = "," * (opening == "(" and len(items) == 1)
    return opening + ", ".join(label + _flat(item) for label, item in items) + lone + closing


def literal(value: object, label: str = "", indent: str = "") -> str:
    """`label` and then `value` as source code. Whatever fits on a line shares it."""
    line, parts = indent + label + _flat(value), _parts(value)
    if len(line) < _WIDTH or parts is None:
        return line
    opening, items, closing = parts
    lines = [indent + label + opening]
    for text in (literal(item, name, indent + "    ") + "," for name, item in items):
        joined = f"{lines[-1]} {text.lstrip()}"
        if len(lines) > 1 and len(joined) <= _WIDTH and "\n" not in joined:
            lines[-1] = joined
        else:
            lines.append(text)
    return "\n".join([*lines, indent + closing])


def assignments(config: Mapping[str, Any]) -> str:
    return "".join(f"{literal(value, f'{key} = ')}\n" for key, value in config.items())


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords):
            return {item.arg: _value(item.value) for item in keywords}
        case ast.Call(ast.Name("dict"), [inner], []):
            return dict(_value(inner))
        case ast.Dict(keys, values):
            return {key and _value(key): _value(v) for key, v in zip(keys, values, strict=True)}
        case ast.List(items):
            return [*map(_value, items)]
        case ast.Tuple(items):
            return tuple(map(_value, items))
    return ast.literal_eval(node)


def parse(text: str, origin: object) -> dict[str, Any]:
    """The plain assignments of a dumped config. Any other statement is passed over."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError) as error:
        raise InputError(
            f"{origin}: its config is damaged ({error}). Give one with --model."
        ) from error
    config = {}
    for statement in statements:
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            with suppress(ValueError, TypeError):
                config[statement.targets[0].id] = _value(statement.value)
    return config


def check_types(config: object, origin: object) -> None:
    """MMEngine imports and calls any dotted `type`, so a stored config may not hold one."""
    if isinstance(config, Mapping):
        if not re.fullmatch(r"(mm[a-z]+\.)?\w+", str(config.get("type"))):
            raise InputError(
                f"{origin}: its config would call {config['type']}, which is not a registered "
                "part. If you trust the file, write its config out and give that with --model."
            )
        config = [*config.values()]
    if isinstance(config, list | tuple):
        for item in config:
            check_types(item, origin)
