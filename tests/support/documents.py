"""Hypothesis strategies for configuration files, in every layout that TOML allows."""

import json

from hypothesis import strategies as st

NAMES = st.sampled_from(["a", "b", "c-d", "x.y", "1", "é \"'#", ""])
SCALARS = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=6)
VALUES = SCALARS | st.lists(SCALARS | st.dictionaries(NAMES, SCALARS, max_size=2), max_size=3)
TABLES = st.recursive(
    st.dictionaries(NAMES, VALUES, max_size=3),
    lambda inner: st.dictionaries(NAMES, VALUES | inner, max_size=3),
    max_leaves=5,
)


def leaves(data, above=()):
    """From each path to its value, as text that tells 1 from true."""
    if not isinstance(data, dict):
        return {above: json.dumps(data)}
    return {path: v for name in data for path, v in leaves(data[name], (*above, name)).items()}


def nested(path, value):
    return {path[0]: nested(path[1:], value)} if path else value


def _value(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{_key([name])}={_value(v)}" for name, v in value.items()) + "}"
    if isinstance(value, list):
        return "[ # items\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007F")


def _key(parts):
    return " . ".join(part if part.isascii() and part.isalnum() else _value(part) for part in parts)


@st.composite
def toml_text(draw, data):
    def lines_of(table, path, dotted):
        own, sections = [], []
        for name, value in table.items():
            is_table = isinstance(value, dict) and value
            layout = draw(st.sampled_from(["header", "dotted", "inline"])) if is_table else "inline"
            if layout == "inline":
                own.append(f" {_key([*dotted, name])} = {_value(value)} # [note {len(own)}]")
                continue
            inner, below = lines_of(value, [*path, name], [*dotted, name] * (layout == "dotted"))
            if layout == "dotted":
                own += inner
            elif inner or draw(st.booleans()):
                sections += ["", "# about the table", f"[{_key([*path, name])}]", *inner]
            sections += below
        return own, sections

    own, sections = lines_of(data, [], [])
    text = "\n".join(["#key = 1", *own, *sections]) + draw(st.sampled_from(["", "\n"]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
