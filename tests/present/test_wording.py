"""Each kind of issue that the package can find has words, and they use only the values that it comes with."""

import ast
from collections import Counter

import yaml
from jinja2 import meta

from helpers import ROOT
from jaguar_utils.present import wording
from jaguar_utils.present.templating import TEMPLATES
from jaguar_utils.runtime.issues import note


def issues_in_the_source():
    for file in (ROOT / "jaguar_utils").rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("note", "warning", "fault"):
                yield call.args[0].value, {keyword.arg for keyword in call.keywords}


def test_each_kind_has_one_sentence_and_each_sentence_a_kind():
    written = Counter(kind for file in wording.SENTENCES.glob("*.yml") for kind in yaml.safe_load(file.read_bytes()))
    assert written == Counter({kind for kind, _ in issues_in_the_source()})


def test_a_sentence_uses_only_the_values_of_its_issue():
    for kind, values in issues_in_the_source():
        used = meta.find_undeclared_variables(TEMPLATES.parse(wording.templates()[kind]))
        assert used <= values | {"rows", "photos"}, kind


def test_a_users_text_is_not_run_as_a_template():
    assert str(note("study_note", text="{{ 7 * 7 }} <b>")) == "{{ 7 * 7 }} <b>"
