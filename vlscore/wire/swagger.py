"""swagger3.json, from the pydantic models. `make swagger` writes it."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ..contract.reply import Error, Reply
from .chat import ChatRequest
from .scoring import ScoringRequest

_REFERENCE = "#/components/schemas/{model}"
# Pydantic leaves its own names on a bound that follows a validator.
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_ERRORS = {
    "400": "The request cannot be answered as it is.",
    "413": "It is past a limit.",
    "429": "The instance is overloaded.",
    "500": "The service failed.",
}


class ErrorReply(BaseModel):
    error: Error


def _for_openapi_3(node: Any) -> Any:
    """A JSON Schema in OpenAPI 3.0's spelling of null, constants and strict bounds."""
    if isinstance(node, list):
        return [*map(_for_openapi_3, node)]
    if not isinstance(node, dict):
        return node
    node = {_BOUNDS.get(key, key): _for_openapi_3(value) for key, value in node.items()}
    if "default" in node and node["default"] is None:
        del node["default"]
    if {"type": "null"} in node.get("anyOf", ()):
        options = [option for option in node.pop("anyOf") if option != {"type": "null"}]
        node |= (options[0] if len(options) == 1 else {"anyOf": options}) | {"nullable": True}
    if "$ref" in node and len(node) > 1:
        node["allOf"] = [{"$ref": node.pop("$ref")}]
    if "const" in node:
        node["enum"] = [node.pop("const")]
    for bound in "Minimum", "Maximum":
        if not isinstance(node.get(f"exclusive{bound}", True), bool):
            node |= {bound.lower(): node[f"exclusive{bound}"], f"exclusive{bound}": True}
    return node


def _json(*options: Any) -> dict[str, Any]:
    schemas = [
        o if isinstance(o, dict) else {"$ref": _REFERENCE.format(model=o.__name__)} for o in options
    ]
    return {"application/json": {"schema": {"anyOf": schemas} if len(schemas) > 1 else schemas[0]}}


def document() -> dict[str, Any]:
    models = ScoringRequest, ChatRequest, Reply, ErrorReply
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE
    )
    # Clients send fields that we accept and ignore, such as `model`.
    for schema in schemas["$defs"].values():
        schema.pop("additionalProperties", None)
    completion = {
        "type": "object",
        "description": "OpenAI's chat completion.",
        "required": ["choices"],
    }
    answered = _json(Reply, completion) | {"text/event-stream": {"schema": {"type": "string"}}}
    errors = {
        status: {"description": text, "content": _json(ErrorReply)}
        for status, text in _ERRORS.items()
    }
    score = {
        "operationId": "score",
        "summary": "Answer a question about pictures. A body with `messages` is a chat request.",
        "security": [{"Bearer": []}],
        "requestBody": {"required": True, "content": _json(ScoringRequest, ChatRequest)},
        "responses": {"200": {"description": "The answer.", "content": answered}, **errors},
    }
    probe = {"operationId": "liveness", "responses": {"200": {"description": "The server is up."}}}
    return {
        "openapi": "3.0.3",
        "info": {"title": "vlscore", "version": "1"},
        "paths": {"/": {"get": probe}, "/score": {"post": score}},
        "components": {
            "schemas": _for_openapi_3(schemas["$defs"]),
            "securitySchemes": {"Bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


if __name__ == "__main__":
    print(json.dumps(document(), indent=1))
