// A session's project: the git repository around its workspace. It is read from git's files, with no process.
import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'

const MAX_POINTER_BYTES = 8192

/**
 * The root of the repository that holds a folder; for a worktree, that of its main repository. Outside one, the
 * folder itself. Links are resolved.
 * @param {string} workspace
 */
export function projectOf(workspace) {
  if (!existsSync(workspace)) return workspace
  const start = realpathSync(workspace)
  for (let folder = start; ; folder = dirname(folder)) {
    const marker = join(folder, '.git')
    if (existsSync(join(marker, 'HEAD'))) return folder
    const gitFolder = follow(marker, 'gitdir: ')
    if (gitFolder) return mainRepository(marker, gitFolder) || folder
    if (folder === dirname(folder)) return start
  }
}

/**
 * Empty for a submodule, and for a folder that the repository does not list as its worktree: a file in a workspace
 * must not be able to claim another project's settings.
 * @param {string} marker The worktree's `.git` file.
 * @param {string} gitFolder What that file points to.
 */
function mainRepository(marker, gitFolder) {
  const common = follow(join(gitFolder, 'commondir'))
  if (!common || dirname(dirname(gitFolder)) !== common || follow(join(gitFolder, 'gitdir')) !== marker) return ''
  return basename(common) === '.git' ? dirname(common) : common
}

/**
 * The real path that one of git's one-line files names. Empty if it is no such file, or names nothing that exists.
 * @param {string} file
 * @param {string} [prefix]
 */
function follow(file, prefix = '') {
  try {
    const stats = statSync(file)
    if (!stats.isFile() || stats.size > MAX_POINTER_BYTES) return ''
    const line = readFileSync(file, 'utf8').trim()
    return line.startsWith(prefix) ? realpathSync(resolve(dirname(file), line.slice(prefix.length))) : ''
  } catch {
    return ''
  }
}
