// The path of Claude Code's hook folder. `sidecar install` writes this file anew.
export const HOOK_FOLDER = ''
