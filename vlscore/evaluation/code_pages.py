"""The code page in which Windows saves text for a locale, as Excel does for a plain "CSV"."""

from babel.core import get_global

from ..values.conventions import known_locale

_WESTERN = "cp1252"
_BY_SCRIPT = {
    "Cyrl": "cp1251", "Grek": "cp1253", "Hebr": "cp1255", "Arab": "cp1256", "Thai": "cp874",
    "Jpan": "cp932", "Hans": "gb18030", "Hant": "cp950", "Kore": "cp949",
}  # fmt: skip
_BY_LANGUAGE = {
    **dict.fromkeys("bs cs hr hu pl ro sk sl sq sr".split(), "cp1250"),
    **dict.fromkeys("az tr".split(), "cp1254"),
    **dict.fromkeys("et lt lv".split(), "cp1257"),
    "vi": "cp1258",
}


def code_page_of(locale: str | None) -> str:
    """Windows-1252 if there is no locale. A few accented names cannot tell code pages apart."""
    if locale is None:
        return _WESTERN
    known = known_locale(locale)
    in_full = get_global("likely_subtags").get(known.language, "und_Latn")  # as in ru_Cyrl_RU
    script = known.script or in_full.split("_")[1]
    return _BY_SCRIPT.get(script) or _BY_LANGUAGE.get(known.language, _WESTERN)
