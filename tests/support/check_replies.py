"""Usage: check_replies.py OPENAPI REPLIES

Validates a JSON array of {method, route, status, type, body} against an OpenAPI document.
Exits with 1 if any reply breaks it.
"""
import json
import sys
from typing import Any

import jsonschema


def faults(api: dict[str, Any], reply: dict[str, Any]) -> list[str]:
    resolver = jsonschema.RefResolver.from_schema(api)
    responses = api["paths"][reply["route"]][reply["method"].lower()]["responses"]
    response = responses.get(str(reply["status"]), responses["default"])
    if "$ref" in response:
        response = resolver.resolve(response["$ref"])[1]
    if reply["type"] not in response["content"]:
        return [f"{reply['type']} is not documented"]
    schema = response["content"][reply["type"]]["schema"]
    validator = jsonschema.Draft202012Validator(schema, resolver=resolver)
    return [f"{list(e.absolute_path)}: {e.message}" for e in validator.iter_errors(reply["body"])]


def main(api_path: str, replies_path: str) -> int:
    with open(api_path, encoding="utf-8") as file:
        api = json.load(file)
    with open(replies_path, encoding="utf-8") as file:
        replies = json.load(file)
    for schema in api["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)
    found = [(reply, fault) for reply in replies for fault in faults(api, reply)]
    for reply, fault in found:
        print(reply["method"], reply["route"], reply["status"], fault)
    return 1 if found else 0


sys.exit(main(*sys.argv[1:]))
