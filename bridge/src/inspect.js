// Answers `inspect`: what is at some paths, and what git makes of it. The twin of sidecar/host/workspace/git_files.py.
import { execFile } from 'node:child_process'
import { lstat, readdir, realpath } from 'node:fs/promises'
import { devNull } from 'node:os'
import { basename, dirname, join, parse, relative, sep } from 'node:path'

const MAX_PATHS = 256
const MAX_FILES = 1000
const MAX_OUTPUT = 64 * 1024 * 1024
const TRACKED = -1
/** Of the time, git gets this much, and a count without it the rest. */
const GIT_SHARE = 0.8
// The agent can edit the repository's settings, so nothing that they name may run: no monitor, hook or fetch.
const GIT = ['-c', 'core.fsmonitor=', '-c', `core.hooksPath=${devNull}`]
const GIT_ENV = { GIT_ALLOW_PROTOCOL: '', GIT_NO_LAZY_FETCH: '1', GIT_OPTIONAL_LOCKS: '0' }
const LIST = ['--literal-pathspecs', 'ls-files', '-z', '-t', '--cached', '--others', '--exclude-standard', '--']

/** @typedef {'missing' | 'file' | 'folder'} Kind */
/** @typedef {{path: string, real: string, kind: Kind}} Place */
/** @typedef {{name: string, tracked: boolean}} File */
/** @typedef {{place: Place, ignored: boolean, files: File[]}} Listing */
/** @typedef {{path: string, kind: Kind, ignored: boolean, files: Record<string, number>, more: number}} Found */

/**
 * Lists the files at some paths, for the question's second asking. It never rejects, and settles within `timeoutMs`.
 * With no git or no repository it finds nothing. If git fails or is too slow, every file is taken for a tracked one.
 * @param {string[]} paths
 * @param {number} timeoutMs
 * @param {AbortSignal} [cancel]
 * @returns {Promise<{found: Found[], uncounted?: true}>}
 */
export function inspect(paths, timeoutMs, cancel) {
  const controller = new AbortController()
  return new Promise((resolve) => {
    /** @param {{found: Found[], uncounted?: true}} result */
    const finish = (result) => {
      for (const timer of timers) clearTimeout(timer)
      cancel?.removeEventListener('abort', giveUp)
      controller.abort()
      resolve(result)
    }
    const giveUp = () => finish({ found: [], uncounted: true })
    const doWithout = () =>
      withoutGit(paths, controller.signal).then((found) => finish({ found, uncounted: true }), giveUp)
    const timers = [setTimeout(doWithout, GIT_SHARE * timeoutMs), setTimeout(giveUp, Math.max(0, timeoutMs))]
    cancel?.addEventListener('abort', giveUp)
    look(paths, controller.signal).then(
      (found) => finish({ found }),
      (error) => (error?.code === 'ENOENT' ? finish({ found: [] }) : doWithout()),
    )
  })
}

/**
 * @param {string[]} paths
 * @param {AbortSignal} signal
 */
async function look(paths, signal) {
  /** By repository; `''` for the paths in none. @type {Map<string, Place[]>} */
  const groups = new Map()
  for (const place of await Promise.all(paths.slice(0, MAX_PATHS).map(locate))) {
    const root = await repositoryOf(place.kind === 'folder' ? place.real : dirname(place.real))
    groups.set(root, [...(groups.get(root) ?? []), place])
  }
  /** @type {Found[]} */
  const found = []
  if (![...groups.keys()].some(Boolean)) return found
  let room = MAX_FILES
  for (const [root, places] of groups) {
    const listings = root ? await askGit(root, places, signal) : places.map(outside)
    for (const { place, ignored, files } of listings) {
      signal.throwIfAborted()
      // What git does not list matters as the source of a copy.
      const all = place.kind === 'folder' && (ignored || !root) ? await onDisk(place.real, signal) : files
      const listed = all.sort((a, b) => Number(b.tracked) - Number(a.tracked)).slice(0, Math.max(room, 1))
      const ages = await Promise.all(listed.map(({ name, tracked }) => (tracked ? TRACKED : age(place.real, name))))
      room -= listed.length
      found.push({
        path: place.path,
        kind: place.kind,
        ignored,
        files: Object.fromEntries(listed.map(({ name }, index) => [name, ages[index]])),
        more: all.length - listed.length,
      })
    }
  }
  return found
}

/**
 * @param {string[]} paths
 * @param {AbortSignal} signal
 */
async function withoutGit(paths, signal) {
  /** @type {Found[]} */
  const found = []
  let room = MAX_FILES
  for (const place of await Promise.all(paths.slice(0, MAX_PATHS).map(locate))) {
    if (room <= 0) break
    const all = place.kind === 'folder' ? await onDisk(place.real, signal) : outside(place).files
    const files = Object.fromEntries(all.slice(0, room).map(({ name }) => [name, TRACKED]))
    found.push({ path: place.path, kind: place.kind, ignored: false, files, more: Math.max(0, all.length - room) })
    room -= all.length
  }
  return found
}

/**
 * Resolves a path's links, except in its last name: removing a link leaves what it points to.
 * @param {string} path
 * @returns {Promise<Place>}
 */
async function locate(path) {
  const real = join(await resolveLinks(dirname(path)), basename(path))
  const status = await lstat(real).catch(() => undefined)
  return { path, real, kind: !status ? 'missing' : status.isDirectory() ? 'folder' : 'file' }
}

/**
 * @param {string} folder It need not exist.
 * @returns {Promise<string>}
 */
function resolveLinks(folder) {
  const parent = dirname(folder)
  return realpath(folder).catch(async () =>
    parent === folder ? folder : join(await resolveLinks(parent), basename(folder)),
  )
}

/**
 * @param {string} folder
 * @returns {Promise<string>}
 */
async function repositoryOf(folder) {
  if (await lstat(join(folder, '.git')).catch(() => undefined)) return folder
  return dirname(folder) === folder ? '' : repositoryOf(dirname(folder))
}

/**
 * @param {Place} place
 * @returns {Listing}
 */
function outside(place) {
  return { place, ignored: false, files: place.kind === 'file' ? [{ name: '', tracked: false }] : [] }
}

/**
 * @param {string} root
 * @param {Place[]} places
 * @param {AbortSignal} signal
 * @returns {Promise<Listing[]>}
 */
async function askGit(root, places, signal) {
  const names = places.map(({ real }) => relative(root, real).split(sep).join('/') || '.')
  const present = names.filter((_, index) => places[index].kind !== 'missing')
  const asked = names.map((name) => (name === '.' ? '' : `./${name}\0`)).join('')
  const [ignored, lines] = await Promise.all([
    git(root, ['check-ignore', '-z', '--stdin'], asked, signal),
    present.length ? git(root, [...LIST, ...present], '', signal) : /** @type {string[]} */ ([]),
  ])
  return places.map((place, index) => {
    const name = names[index]
    const prefix = name === '.' ? '' : `${name}/`
    /** @type {File[]} */
    let files = []
    if (place.kind === 'file') files = [{ name: '', tracked: !lines.includes(`? ${name}`) }]
    if (place.kind === 'folder') {
      files = lines
        .filter((line) => line.startsWith(prefix, 2))
        .map((line) => ({ name: line.slice(2 + prefix.length), tracked: line[0] !== '?' }))
    }
    // check-ignore never names a tracked file.
    const holdsTracked = place.kind === 'folder' && files.some(({ tracked }) => tracked)
    const isIgnored = ignored.includes(`./${name}`) && !holdsTracked
    return isIgnored ? { ...outside(place), ignored: true } : { place, ignored: false, files }
  })
}

/**
 * @param {string} root
 * @param {string[]} args
 * @param {string} input
 * @param {AbortSignal} signal
 * @returns {Promise<string[]>}
 */
function git(root, args, input, signal) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_'))
  const env = { ...Object.fromEntries(inherited), ...GIT_ENV }
  const options = { cwd: parse(root).root, env, signal, maxBuffer: MAX_OUTPUT, windowsHide: true }
  return new Promise((resolve, reject) => {
    const child = execFile('git', [...GIT, '-C', root, ...args], options, (error, output) =>
      // 1 is check-ignore's status when nothing is ignored.
      error && !(error.code === 1 && args[0] === 'check-ignore')
        ? reject(error)
        : resolve(output.split('\0').slice(0, -1)),
    )
    child.stdin?.on('error', () => {}).end(input)
  })
}

/**
 * @param {string} folder
 * @param {AbortSignal} signal
 */
async function onDisk(folder, signal) {
  /** @type {File[]} */
  const files = []
  const folders = ['']
  for (let next = 0; next < Math.min(folders.length, MAX_FILES) && files.length < MAX_FILES; next += 1) {
    signal.throwIfAborted()
    for (const entry of await readdir(join(folder, folders[next]), { withFileTypes: true }).catch(() => [])) {
      const name = folders[next] + entry.name
      if (entry.isDirectory()) folders.push(`${name}/`)
      else files.push({ name, tracked: false })
    }
  }
  return files.slice(0, MAX_FILES)
}

/**
 * Milliseconds since the file was made, or else last written. An unreadable file counts as tracked.
 * @param {string} path
 * @param {string} name
 */
async function age(path, name) {
  const status = await lstat(join(path, name)).catch(() => undefined)
  return status ? Math.max(0, Math.round(Date.now() - (status.birthtimeMs || status.mtimeMs))) : TRACKED
}
