import subprocess
import sys
from dataclasses import replace

from policies.builtin import BUILT_IN
from policies.tools import Tool
from policies.traits import Traits
from sidecar.harnesses import HARNESSES, TRAITS
from sidecar.settings import parse
from sidecar.settings.bridge import bridge_settings

OTHER = Traits("other", tools={"Put": Tool("write", "to", "body"), "Get": Tool("read", "from")}, exempt=("Plan",))


def test_a_bridge_is_told_of_its_own_tools_and_those_in_the_settings():
    settings = parse('[tools.Get]\nkind = "read"\npath = "file"')

    tools = bridge_settings(settings, OTHER).tools

    assert {name: fields.text for name, fields in tools.items()} == {"Put": ["to"], "Get": ["file"]}


def test_a_harness_adds_its_own_exempt_tools_to_those_in_the_settings():
    settings = parse('guards.exempt = ["z", "a"]')

    assert settings.exempt_for(OTHER) == {"z", "a", "Plan"}
    assert bridge_settings(settings, OTHER).exempt == ["z", "a", "Plan"]


def test_an_empty_exempt_list_leaves_none_of_dshs_tools_exempt():
    assert "todo_write" in parse("").exempt_for(TRAITS["dsh"])
    assert not parse("guards.exempt = []").exempt_for(TRAITS["dsh"])


def test_a_copy_of_a_built_in_policy_is_not_built_in():
    settings = parse("")

    assert all(map(settings.is_built_in, settings.policies))
    assert not settings.is_built_in(replace(BUILT_IN[0]))


def test_each_harness_is_listed_with_its_traits_and_dsh_is_first():
    assert [(name, make().traits) for name, make in HARNESSES.items()] == list(TRAITS.items())
    assert next(iter(TRAITS)) == "dsh"


def test_importing_the_traits_loads_no_installer_or_log_reader():
    code = "import sys, sidecar.harnesses; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"ruamel.yaml", "zstandard", "sidecar.harnesses.harness"} & set(loaded)
