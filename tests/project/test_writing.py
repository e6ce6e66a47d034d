import yaml

from stepwell.project.yaml_files import as_yaml, read_sent

TEXTS = [
    *("", " ", "no", "null", "~", "<<", "1e3", "1_", "010", "12:30", "3.10", "2026-01-01", "*all"),
    *("{{ input }}", "a: b", "# c", "Grüße 🙂"),
    *(" a\nb", "a \nb\n\n", "a\r\nb", "a\tb", "a\x85b\n"),
]


def test_what_is_written_reads_back_the_same():
    twice = {"a": [1, 1.0, 1e-7, True, None, {}, []]}
    document = {"texts": TEXTS, "keys": dict.fromkeys(TEXTS, 1), "one": twice, "other": twice}
    written = as_yaml(document)
    assert read_sent(written.encode(), "it", is_json=False) == document
    assert yaml.safe_load(written) == document


def test_it_is_written_as_people_write_it():
    document = {
        "tools": ["a", "b/*"],
        "instructions": "Be kind.\nSay Grüße.\n",
        "long": "a b " * 40,
    }
    assert as_yaml(document).splitlines() == [
        *("tools:", "  - a", "  - b/*"),
        *("instructions: |", "  Be kind.", "  Say Grüße."),
        f"long: '{'a b ' * 40}'",
    ]
