import pytest

from sidecar.errors import SidecarError
from sidecar.harnesses.dsh.patch import ENTRY, has_row, inserted_rows, with_row, without_row
from tests.install.patches import EMPTY, PATCHES


@pytest.mark.parametrize("text", PATCHES.values(), ids=PATCHES)
def test_a_patch_comes_back_byte_for_byte(text):
    patched = with_row(text)
    assert has_row(patched) and with_row(patched) == patched
    assert inserted_rows(patched)[:-1] == inserted_rows(text)
    assert without_row(patched) == without_row(text) == text


@pytest.mark.parametrize("text", EMPTY.values(), ids=EMPTY)
def test_an_emptied_patch_is_still_a_list_and_keeps_its_comments(text):
    emptied = without_row(with_row(text))
    assert "[]" in emptied and not has_row(emptied) and has_row(with_row(emptied))
    assert ("# mine" in emptied) == ("# mine" in text)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("- insert:\n  - id: dsh-sidecar\n    name: x\n# mine\n- id: a\n", "# mine\n- id: a\n"),
        ("- insert:\n  - id: a\n  - id: dsh-sidecar\n    name: x\n  - id: b\n", "- insert:\n  - id: a\n  - id: b\n"),
        ("- insert: [{id: dsh-sidecar}, {id: a}]\n", "- insert: [{id: a}]\n"),
        (f"- {ENTRY}\n- id: a\n- {ENTRY}\n", "- id: a\n"),
    ],
)
def test_a_row_that_was_moved_or_reformatted_is_removed(text, left):
    assert without_row(text) == left


@pytest.mark.parametrize("text", ["id: a\n", "- a\n", "- id: [\n", "- id: a\n---\n- id: b\n", "[" * 5000, "\0"])
def test_what_dsh_could_not_read_is_refused(text):
    with pytest.raises(SidecarError):
        with_row(text)
