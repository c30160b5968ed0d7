"""A tool call's grammar, in each of the markups that models are trained on.

Arguments may come in any order, since a model that is held to the schema's order loses those that
it meant to write later. What a grammar here cannot say is checked after the call.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from llguidance import LLMatcher, regex_to_lark

from plugins.markup import BracedTools, TaggedTools, ToolFormat

from .dialects import TOO_COMPLEX
from .enforceable import enforceable
from .schema import Schema

Part = dict[str, Any]

_TRACKED = 64  # keys of one object whose use is remembered: a rule's parameter has so many bits
_MOST_STEPS = 20_000
_MOST_CHARACTERS = 2_000_000
_NOTES = {"title", "description", "default", "examples", "$defs", "$schema"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_DATE = "[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|[12][0-9])|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)"
_TIME = r"([01][0-9]|2[0-3])(:[0-5][0-9]){2}(\.[0-9]{1,9})?(Z|[+-][01][0-9]:[0-5][0-9])"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "uuid": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "ipv4": rf"({_BYTE}\.){{3}}{_BYTE}",
    "email": r"[^@\s]{1,64}@[^@\s]{1,255}",
}


def _literal(text: str) -> str:
    return json.dumps(text)


def _merged(a: Part, b: Part) -> Part:
    both = a | b
    for keyword in {"required", "allOf"} & a.keys() & b.keys():
        both[keyword] = [*a[keyword], *(item for item in b[keyword] if item not in a[keyword])]
    if "properties" in a and "properties" in b:
        shared = a["properties"].keys() & b["properties"].keys()
        joined = {key: {"allOf": [a["properties"][key], b["properties"][key]]} for key in shared}
        both["properties"] = a["properties"] | b["properties"] | joined
    return both


def _text_like(part: Part) -> str:
    """A Lark terminal for a string that is written with no escapes."""
    shortest, longest = int(part.get("minLength", 0)), part.get("maxLength")
    terms = [f"/(?s:.{{{shortest},{'' if longest is None else int(longest)}}})/"]
    if form := _FORMATS.get(part.get("format", "")):
        terms.append(f"/{form}/")
    if pattern := part.get("pattern"):
        before = "" if pattern.startswith("^") else "(?s:.*)"
        after = "" if pattern.endswith("$") else "(?s:.*)"
        term = f"/{before}({regex_to_lark(pattern, 'dw')}){after}/"
        if not LLMatcher.validate_grammar(f"start: {term}"):  # else it is not regular
            terms.append(term)
    return " & ".join(terms)


class CallGrammar(ABC):
    """A builder of the Lark rules for tool calls. `call` gives one tool's expression."""

    def __init__(self, markup: ToolFormat, lark_of: Callable[[str], str]) -> None:
        self._markup, self._lark_of = markup, lark_of
        self._rules: dict[str, str] = {}
        self._steps = self._characters = 0

    def __str__(self) -> str:
        return "\n".join(f"{name}: {body}" for name, body in self._rules.items())

    def call(self, name: str, schema: Schema) -> str:
        self._schema, self._named = schema, dict[str, str]()
        return self._call(name)

    @abstractmethod
    def _call(self, name: str) -> str: ...

    def _rule(self, body: str, prefix: str = "call_") -> str:
        self._characters += len(body)
        if self._characters > _MOST_CHARACTERS:
            raise self._schema.invalid(TOO_COMPLEX)
        self._rules[name := f"{prefix}{len(self._rules)}"] = body
        return name

    def _memo(self, part: Any, build: Callable[[], str]) -> str:
        """One rule for each distinct subschema, named first so that it may refer to itself."""
        if (key := json.dumps(part)) not in self._named:
            self._named[key] = name = self._rule("")
            self._rules[name] = self._rule(build())
        return self._named[key]

    @staticmethod
    def _is_open(part: Part) -> bool:
        """Whether it takes keys that it does not declare."""
        declares = "properties" in part
        return "patternProperties" in part or (
            isinstance(others := part.get("additionalProperties", not declares), dict)
            or (others and not part.get("properties"))
        )

    def _members(self, part: Part, member: Callable[[str | None, Any], str], comma: str) -> str:
        """The rule for an object's members: each key at most once, and every required one.

        `member` gives one member's rule. Its key is None for the keys that are not declared.
        """
        required, schema = dict.fromkeys(part.get("required", ())), self._schema
        declared = [key for facet in schema.facets(part) for key in facet.get("properties", ())]
        values = {key: schema.child(part, key) for key in [*required, *declared]}
        entries = [member(key, value) for key, value in values.items() if value is not False]
        tracked, others = entries[:_TRACKED], entries[_TRACKED:]
        others += [member(None, schema.child(part, "\0"))] if self._is_open(part) else []
        if not tracked:
            return f"({others[0]} ({comma} {others[0]})*)?" if others else '""'
        name = f"call_{len(self._rules)}"
        entries = [
            f"{self._rule(entry)} {name}_more::set_bit({bit}) %if bit_clear({bit})"
            for bit, entry in enumerate(tracked)
        ] + [f"{self._rule(entry)} {name}_more::_" for entry in others]
        complete = f" %if is_ones([0:{min(len(required), len(tracked))}])" if required else ""
        unused = "" if others else f" %if not(is_ones([0:{len(tracked)}]))"
        self._rules[f"{name}_next::_"] = "\n  | ".join(entries)
        self._rules[f"{name}_more::_"] = f'""{complete}\n  | {comma} {name}_next::_{unused}'
        return self._rule(f"{name}_next::0x0" + ("" if required else ' | ""'))

    def _branches(self, part: Any) -> Iterator[Part]:
        """`part` as alternatives of one type or one value, with no `$ref` or `anyOf` on top."""
        waiting = [part]
        while waiting:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise self._schema.invalid(TOO_COMPLEX)
            if (part := self._schema.resolved(waiting.pop())) is False:
                continue
            part = {} if part is True else {k: v for k, v in part.items() if k not in _NOTES}
            if keyword := next((k for k in ("allOf", "anyOf", "oneOf") if part.get(k)), None):
                options = [self._schema.resolved(option) for option in part.pop(keyword)]
                if keyword == "allOf":
                    part, options = part | {"allOf": options[1:]}, options[:1]
                options = [{} if option is True else option for option in options]
                waiting += [_merged(part, option) for option in options if option is not False]
            elif "const" in part or "enum" in part:
                values = [part["const"]] if "const" in part else part["enum"]
                yield from ({"const": value} for value in values)
            else:
                types = self._schema.types(part)
                types = {"object"} if "properties" in part and "type" not in part else types
                for kind in sorted(types - ({"integer"} if "number" in types else set())):
                    if kind == "boolean":
                        yield from ({"const": True}, {"const": False})
                    else:
                        yield {"const": None} if kind == "null" else part | {"type": kind}

    def _either(self, options: list[str]) -> str:
        if not options:
            raise self._schema.invalid("has a parameter that allows no value at all")
        return f"({' | '.join(dict.fromkeys(options))})"

    def _objects(self) -> list[Part]:
        return [part for part in self._branches(self._schema.root) if part.get("type") == "object"]

    def _number(self, part: Part) -> str:
        bounded = enforceable({key: part[key] for key in part if key in _BOUNDS or key == "type"})
        options = {"x-guidance": {"lenient": True, "whitespace_flexible": False}}
        return self._rule(f"%json {json.dumps(bounded | options)}")


class JsonCalls(CallGrammar):
    """Calls written as JSON. Parameters that depend on each other keep the schema's order."""

    def _call(self, name: str) -> str:
        root, gap = self._schema.root, r"[ \n\t]{0,12}"
        quoted = regex_to_lark(json.dumps(name, ensure_ascii=False).replace(".", r"\."))
        head = rf'/{gap}\{{{gap}"name": ?{quoted},{gap}"arguments": ?/'
        plain = (
            not root.keys() - _NOTES - {"type", "properties", "required", "additionalProperties"}
        )
        if not (plain and 1 < len(root.get("properties", ())) <= _TRACKED) or self._is_open(root):
            return rf"{head} {self._rule(self._schema.lark())} /{gap}\}}{gap}/"

        def member(key: str | None, part: Any) -> str:
            value = self._memo(part, lambda: self._schema.lark(part=part))
            return f'{_literal(json.dumps(key, ensure_ascii=False) + ":")} " "? {value}'

        members = self._members(root, member, f"/,{gap}/")
        return rf"{head} /\{{{gap}/ {members} /{gap}\}}{gap}\}}{gap}/"


class TaggedCalls(CallGrammar):
    """Calls in Qwen3.5's tags: a string is bare, a scalar as in Python, and the rest JSON."""

    _END = "\n</parameter>\n"

    def _call(self, name: str) -> str:
        members = self._either([self._members(p, self._parameter, "") for p in self._objects()])
        head, tail = _literal(f"\n<function={name}>\n"), _literal("</function>\n")
        return f"{head} {members} {tail}"

    def _parameter(self, key: str | None, part: Any) -> str:
        head = (
            r"/<parameter=[^<>\n]{1,128}>\n/" if key is None else _literal(f"<parameter={key}>\n")
        )
        value = self._memo(part, lambda: self._either([*map(self._value, self._branches(part))]))
        return f"{head} {value}"

    def _value(self, part: Part) -> str:
        """A value's rule, with its end tag in the same lexeme, since the lexer never backtracks."""
        end = _literal(self._END)
        if "const" in part:
            value = part["const"]
            spellings = [] if isinstance(value, dict | list) else [str(value)]
            spellings += [] if isinstance(value, str) else [json.dumps(value, ensure_ascii=False)]
            return self._either([_literal(spelling + self._END) for spelling in spellings])
        if part["type"] == "string":
            return self._rule(rf"({_text_like(part)} & ~/(?s:.*<\/parameter>.*)/) {end}", "CALL_")
        if part["type"] in ("array", "object"):
            return f"{self._rule(self._schema.lark(part=part))} {end}"
        return f"{self._number(part)} {end}"


class BracedCalls(CallGrammar):
    """Calls in Gemma's markup: compact JSON with bare keys, and a token for each quotation mark."""

    def _call(self, name: str) -> str:
        objects = self._either([*map(self._branch, self._objects())])
        return f"{_literal(f'call:{name}')} {objects}"

    def _value(self, part: Any) -> str:
        return self._memo(part, lambda: self._either([*map(self._branch, self._branches(part))]))

    def _member(self, key: str | None, part: Any) -> str:
        head = (
            r"/[^\x00-\x20{},:\[\]][^\x00-\x1f{},:]{0,127}:/"
            if key is None
            else _literal(f"{key}:")
        )
        return f"{head} {self._value(part)}"

    def _branch(self, part: Part) -> str:
        if "const" in part:
            return self._constant(part["const"])
        if part["type"] == "string":
            return self._quoted(self._rule(_text_like(part), "CALL_"))
        if part["type"] == "object":
            return f'"{{" {self._members(part, self._member, _literal(","))} "}}"'
        return f'"[" {self._items(part)} "]"' if part["type"] == "array" else self._number(part)

    def _items(self, part: Part) -> str:
        first = [self._value(item) for item in part.get("prefixItems", ())]
        fewest, most = int(part.get("minItems", 0)), part.get("maxItems")
        if part.get("items") is False or (most is not None and most <= len(first)):
            return ' "," '.join(first[:most]) or '""'
        item = self._value(part.get("items", {}))
        first = first or [item]
        more = f"{max(0, fewest - len(first))},{'' if most is None else int(most) - len(first)}"
        items = ' "," '.join(first) + ("" if more == "0,0" else f' ("," {item}){{{more}}}')
        return items if fewest else f"({items})?"

    def _quoted(self, text: str) -> str:
        assert isinstance(self._markup, BracedTools)
        quote = self._lark_of(self._markup.quote)
        return f"{quote} {text} {quote}"

    def _constant(self, value: Any) -> str:
        if isinstance(value, str):
            return self._quoted(_literal(value))
        if isinstance(value, dict):
            keys = {key: {"const": item} for key, item in value.items()}
            return self._branch({"type": "object", "properties": keys, "required": [*keys]})
        if isinstance(value, list):
            items = [{"const": item} for item in value]
            count = {"minItems": len(value), "maxItems": len(value)}
            return self._branch({"type": "array", "prefixItems": items} | count)
        return _literal(json.dumps(value))


_GRAMMARS: Mapping[type, type[CallGrammar]] = {TaggedTools: TaggedCalls, BracedTools: BracedCalls}


def grammar_for(markup: ToolFormat, lark_of: Callable[[str], str]) -> CallGrammar:
    """The grammar builder for a markup. A third party's gets JSON's, which every format parses."""
    return _GRAMMARS.get(type(markup), JsonCalls)(markup, lark_of)
