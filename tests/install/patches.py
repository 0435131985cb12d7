"""Patch files as people write them. dsh boots with each of `PATCHES`."""

TYPED = """# 我的设置
- id: tool-web   # no searches
  disabled: !!js >-
    process.env.NO_SUCH_VARIABLE
    === undefined

- insert:
    - id: str-editor
      name: '@deepseek-ai/dsh-tool-str-replace-editor'
# the end
"""

PATCHES = {
    "typed": TYPED,
    "crlf": TYPED.replace("\n", "\r\n"),
    "bom": "\ufeff" + TYPED,
    "bom before the first entry": "\ufeff- id: tool-web\n  disabled: true\n",
    "no last newline": "- id: tool-web\n  disabled: true",
    "a last comment with no newline": "- id: tool-web\n  disabled: true\n# the end",
    "indented": "  - id: tool-web\n    disabled: true\n",
    "a dash in a comment": "- # no-web\n  id: tool-web\n  disabled: true\n",
    "document markers": "---\n- id: tool-web\n  disabled: true\n...\n",
    "a block scalar last": "- id: tool-web\n  disabled: !!js |\n    true\n",
    "json": '[\n  {"id": "tool-web", "disabled": true}\n]\n',
    "flow with a last comma": "[{id: tool-web, disabled: true}, # mine\n]",
}

EMPTY = {
    "nothing": "",
    "blank lines": "\n\n",
    "a comment": "# mine",
    "a marker": "---\n# mine\n",
    "a list": "[]\n",
    "a list between comments": "# mine\n[] # still mine\n",
    "a list after a marker": "--- []\n",
    "a list after a bom": "\ufeff[]\r\n",
}
