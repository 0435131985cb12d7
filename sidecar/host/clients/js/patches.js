// Reads a patch in the format of `apply_patch`, the tool that OpenAI's models edit with.

const FILE = /^[ \t]*\*\*\* (?:Add File|Update File|Delete File|Move to): *(.+?)\s*$/gm
const MOVE = /^[ \t]*\*\*\* Update File: *(.+?)\s*\n[ \t]*\*\*\* Move to: *(.+?)\s*$/gm
const ADDED = /^\+(.*\n?)/gm

/** Returns its `paths` and `moves`, with one path on each line, and the text that it adds as `patch`. @param {string} patch */
export function describePatch(patch) {
  const found = (/** @type {RegExp} */ pattern) => [...patch.matchAll(pattern)].flatMap((match) => match.slice(1))
  return { paths: found(FILE).join('\n'), moves: found(MOVE).join('\n'), patch: found(ADDED).join('') }
}
