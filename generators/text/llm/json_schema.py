"""The JSON schema that answers follow."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from synth.engine.options import scope_of
from synth.errors import SynthError, one_line


def _read(given: Any, info: ValidationInfo) -> str:
    from jsonschema import SchemaError

    try:
        if not isinstance(given, dict) and not str(given).lstrip().startswith("{"):
            given = scope_of(info).locate(str(given)).read_text("utf-8-sig")
        schema = given if isinstance(given, dict) else json.loads(given)
        if not isinstance(schema, dict):
            raise SynthError("a JSON schema must be an object.")
        _validator(schema).check_schema(schema)
    except OSError as error:
        raise SynthError(one_line(error)) from None
    except (json.JSONDecodeError, UnicodeError) as error:
        raise SynthError(f"this is not JSON: {error}.") from None
    except SchemaError as error:
        raise SynthError(f"this is not a JSON schema: at {error.json_path}, {error.message}.") from None
    if any(not target.startswith("#") for target in _references(schema)):
        raise SynthError("the schema refers to another document. Put its definitions under $defs.")
    return json.dumps(schema, ensure_ascii=False)


JsonSchema = Annotated[str, BeforeValidator(_read)]
"""Given as a file, as JSON text or as a dictionary, and stored as JSON text."""


def _references(value: Any) -> list[str]:
    items = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ())
    return [
        target
        for key, item in items
        for target in ([item] if key == "$ref" and isinstance(item, str) else _references(item))
    ]


def _validator(schema: dict[str, Any]) -> Any:
    """With a registry of its own, it fetches nothing."""
    from jsonschema.validators import Draft202012Validator, validator_for
    from referencing import Registry

    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def parsed(answer: str, schema: str) -> tuple[Any, str | None]:
    """The answer's value, and any reason to reject it."""
    from referencing.exceptions import Unresolvable

    try:
        value = json.loads(answer.removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return None, "not JSON"
    try:
        return value, None if _validator(json.loads(schema)).is_valid(value) else "does not follow the schema"
    except Unresolvable as error:
        raise SynthError(f"The JSON schema refers to {error.ref}, which it does not define.") from None
