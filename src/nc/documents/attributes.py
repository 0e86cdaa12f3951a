"""The attributes in a start tag of HTML or XML, which their parsers give no places for."""

import regex

from nc.documents.document import Edit

_ATTRIBUTE = regex.compile(
    r"""(?<=[\s"'/])(?P<name>[^\s=/<>"']++)\s*+=\s*+"""
    r"""(?:"(?P<value>[^"]*+)"|'(?P<value>[^']*+)'|(?P<bare>(?P<value>[^\s>]++)))"""
)


def attributes_in(tag: str) -> dict[str, regex.Match]:
    return {one["name"]: one for one in reversed(list(_ATTRIBUTE.finditer(tag)))}


def with_attribute(tag: str, name: str, value: str, offset: int = 0) -> Edit:
    """The edit that gives a tag, which is at `offset`, this attribute."""
    if found := attributes_in(tag).get(name):
        return Edit(offset + found.start("value"), offset + found.end("value"), value)
    end = offset + len(tag.removesuffix(">").removesuffix("/").rstrip())
    return Edit(end, end, f' {name}="{value}"')
