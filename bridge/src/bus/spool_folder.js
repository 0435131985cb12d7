// Names spool files, and decides which process owns each. The same rules are in sidecar/host/link/spool_folder.py.
// A file is named `STARTED.INSTANCE.OWNER.jsonl`, and changes hands by a rename, which only one process can win.
import { createHash } from 'node:crypto'
import { readdirSync, readFileSync, readlinkSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs'
import { hostname } from 'node:os'
import { basename, dirname, join } from 'node:path'

/** Past this a new spool holds only an outline of its turns, and past a quarter more there is none. */
export const MAX_BYTES = 64 << 20
/** What a file counts for at least, which bounds their number. */
const FILE_BYTES = 16 << 10
/** A file untouched for this long is abandoned, if its owner's pid cannot be checked, as in another container. */
const STALE_MS = 600_000
const NAME = /^\d{1,16}\.[\w-]{1,64}\.(?:free|(?<pid>\d{1,9})-(?<place>\w+))\.jsonl(\.draining)?(\.new)?$/
const PLACE = createHash('sha256').update(place()).digest('hex').slice(0, 8)
const ME = `${process.pid}-${PLACE}`

/**
 * @param {string} folder
 * @param {string} instance
 */
export function newFile(folder, instance) {
  return join(folder, `${Date.now()}.${instance}.${ME}.jsonl`)
}

/** @param {string} file */
export function instanceOf(file) {
  return basename(file).split('.')[1]
}

/**
 * Takes the oldest file that no live process owns. None while another is being drained, to keep turns in order.
 * @param {string} folder
 */
export function claimNext(folder) {
  try {
    const abandoned = []
    for (const name of readdirSync(folder).sort()) {
      const [file, owner] = [join(folder, name), NAME.exec(name)?.groups]
      if (!owner) continue
      if (isOwned(file, owner)) {
        if (name.endsWith('.draining')) return undefined
      } else if (name.endsWith('.new')) rmSync(file)
      else abandoned.push(file)
    }
    if (!abandoned.length) return undefined
    utimesSync(abandoned[0], new Date(), new Date())
    return rename(abandoned[0], `${ME}.jsonl.draining`)
  } catch {
    // There is no folder, or another process was first.
  }
}

/** @param {string} file */
export function release(file) {
  rename(file, 'free.jsonl')
}

/** The share of the folder's limit that is used: 1 when it is full. @param {string} folder */
export function fullness(folder) {
  try {
    const sizes = readdirSync(folder).map((name) => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0)
    const bytes = sizes.reduce((sum, size) => sum + size, 0)
    return Math.max(bytes, sizes.length * FILE_BYTES) / MAX_BYTES
  } catch {
    return 0
  }
}

/**
 * @param {string} file
 * @param {string} ending
 */
function rename(file, ending) {
  const renamed = join(dirname(file), [...basename(file).split('.').slice(0, 2), ending].join('.'))
  renameSync(file, renamed)
  return renamed
}

/**
 * @param {string} file
 * @param {Record<string, string>} owner
 */
function isOwned(file, { pid, place }) {
  if (!pid) return false
  if (place !== PLACE) return Date.now() - statSync(file).mtimeMs < STALE_MS
  try {
    return process.kill(Number(pid), 0)
  } catch {
    // A process of another user has the pid by now, or none has.
    return false
  }
}

/** Names the set of processes among which a pid means the same. */
function place() {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim() + readlinkSync('/proc/self/ns/pid')
  } catch {
    return hostname()
  }
}
