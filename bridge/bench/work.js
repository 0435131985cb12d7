// The work that every side is given: healthy turns of four model steps, with three tool calls in each.
let serial = 0

/** The steps of a new turn. No call or result repeats, so no guard objects. */
export function steps() {
  return Array.from({ length: 4 }, (_, step) => {
    const n = ++serial
    const file_path = `src/module_${n}.py`
    const change = [
      ['edit', { file_path, old_string: 'return None', new_string: `return result_${n}` }],
      ['write', { file_path: `tests/test_${n}.py`, content: 'assert True\n'.repeat(20) }],
    ]
    const look = [
      ['grep', { pattern: `result_${n}`, path: 'src' }],
      [
        'bash',
        { command: `cd /workspace && python -m pytest -q tests/test_${n}.py 2>&1 | tail -5`, description: 'Test' },
      ],
    ]
    return [['read', { file_path }], change[step % 2], look[step % 2]]
  })
}

export function result() {
  return { isError: false, content: [{ type: 'text', text: `output ${++serial}` }] }
}
