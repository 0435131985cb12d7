// Asks `sidecar exec --check` whether a turn may end. The check itself runs there.

/** `sidecar exec` answers within a second, also while the check runs. */
const ANSWER_MS = 30_000

/**
 * Waits for the job's check, and returns the text that sends the agent back. Empty if the turn may end.
 * It never rejects: `sidecar exec` checks a job once more if no bridge has had it checked.
 * @param {(socket: string, path: string, body: string, timeoutMs: number) => Promise<{text: string}>} post
 * @param {string} socket The value of `SIDECAR_JOB_CHECK`.
 * @param {{session: string, pid: number}} asker
 * @param {() => boolean} isOver Whether the turn has been cancelled or stopped meanwhile.
 * @returns {Promise<string>}
 */
export async function awaitCheck(post, socket, asker, isOver) {
  const body = JSON.stringify({ ...asker, key: Math.random().toString(36).slice(2) })
  try {
    while (!isOver()) {
      const { running, text } = JSON.parse((await post(socket, '/check', body, ANSWER_MS)).text)
      if (!running) return isOver() ? '' : text
    }
  } catch {}
  return ''
}
