"""The GUI's own copies of what the policies say and know."""

import re

import pytest

from policies import spend
from policies.advice import EFFECTS, SUGGESTIONS
from policies.resume import NEVER, PASSING
from sidecar.settings import Settings
from tests.support.dsh import ROOT


def texts(language):
    source = "".join(file.read_text() for file in (ROOT / "bridge/web/locales").glob(f"{language}*.js"))
    return dict(re.findall(r"(?m)^  '?([\w. -]+)'?:\s+'(.*)',$", source))


def test_the_english_advice_is_the_daemons_word_for_word():
    for group, expected in (("advice", SUGGESTIONS), ("effect", EFFECTS)):
        assert {kind: texts("en")[f"{group}.{kind}"] for kind in expected} == expected


def test_both_languages_have_the_same_texts_with_the_same_blanks():
    def blanks(language):
        return {key: set(re.findall(r"{\w+}", text)) for key, text in texts(language).items()}

    assert blanks("zh") == blanks("en")


@pytest.mark.parametrize(
    ("group", "words"),
    [
        ("spender", {cap.key for cap in spend.CAPS}),
        ("renewal", {cap.key for cap in spend.CAPS}),
        ("failure", PASSING | NEVER),
        ("policy", {policy.name for policy in Settings().policies} - {"meter", "job"}),
    ],
)
def test_every_built_in_name_has_its_words(group, words):
    assert {f"{group}.{word}" for word in words} - texts("en").keys() == set()
