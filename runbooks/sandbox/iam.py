"""Evaluates an IAM policy for an EC2 call, as far as the example policies need.

The resources and condition keys of each action follow the Service Authorization Reference for EC2.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase

from runbooks.sandbox.api import Json

_ID_PARAMETER = re.compile(r"(VolumeId|InstanceId|SnapshotId|ResourceId)(\.\d+)?")
_KIND_BY_ID_PREFIX = {"vol": "volume", "i": "instance", "snap": "snapshot"}
_CREATED_KINDS = {"CreateSnapshot": "snapshot", "CreateVolume": "volume"}
_Context = Mapping[str, str | list[str]]  # The keys are condition keys.
_TagReader = Callable[[str], Mapping[str, str]]


def allows(policy: Json, params: Mapping[str, str], tags_of: _TagReader) -> bool:
    """The policy must allow the action on every resource that the call uses or creates."""
    return all(
        any(_statement_allows(each, *request) for each in policy["Statement"])
        for request in _requests(params, tags_of)
    )


def _requests(
    params: Mapping[str, str], tags_of: _TagReader
) -> Iterator[tuple[str, str, _Context]]:
    action = params["Action"]
    if action.startswith("Describe"):
        yield action, "*", {}
        return
    tag_keys = [value for name, value in params.items() if name.endswith(".Key")]
    for resource_id in (value for name, value in params.items() if _ID_PARAMETER.fullmatch(name)):
        kind = _KIND_BY_ID_PREFIX[resource_id.partition("-")[0]]
        tags = {f"aws:ResourceTag/{name}": value for name, value in tags_of(resource_id).items()}
        yield (
            action,
            f"arn:aws:ec2:region:account:{kind}/{resource_id}",
            {**tags, "aws:TagKeys": tag_keys},
        )
    if created_kind := _CREATED_KINDS.get(action):
        arn = f"arn:aws:ec2:region:account:{created_kind}/*"
        request_tags = {
            f"aws:RequestTag/{value}": params.get(f"{name.removesuffix('Key')}Value", "")
            for name, value in params.items()
            if name.startswith("TagSpecification") and name.endswith(".Key")
        }
        yield action, arn, request_tags
        if request_tags:
            yield "CreateTags", arn, {**request_tags, "ec2:CreateAction": action}


def _statement_allows(statement: Json, action: str, arn: str, context: _Context) -> bool:
    assert statement["Effect"] == "Allow", "the stand-in knows no Deny statements"
    return (
        _matches(f"ec2:{action}", statement["Action"])
        and _matches(arn, statement["Resource"])
        and all(
            _condition_is_met(operator, context.get(key), expected)
            for operator, conditions in statement.get("Condition", {}).items()
            for key, expected in conditions.items()
        )
    )


def _condition_is_met(
    operator: str, actual: str | list[str] | None, expected: str | list[str]
) -> bool:
    if operator == "Null":
        return (actual is None) == (expected == "true")
    if operator == "ForAllValues:StringEquals":
        return set(_as_list(actual or [])) <= set(_as_list(expected))
    assert operator == "StringEquals", f"the stand-in does not know the operator {operator}"
    return actual in _as_list(expected)


def _matches(text: str, patterns: str | list[str]) -> bool:
    return any(fnmatchcase(text, each) for each in _as_list(patterns))


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
