// Takes the person from a row of the Ledger to its conversation.

/** @type {DshClient | undefined} */
let client
/** The session whose chat was asked for. dsh opens a session on its last tab, which may be the Ledger. */
let wanted = ''

/** @param {DshClient} ctx */
export function navigateWith(ctx) {
  client = ctx
}

/**
 * @param {string} session
 * @param {DshLedgerProps} here The Ledger that is shown.
 */
export function openConversation(session, here) {
  if (session === here.sessionId) return showChat(here)
  wanted = session
  client?.get('uiWorkspace').openSession(session)
}

/** Moves on to the chat, if a link has led to this Ledger. @param {DshLedgerProps} here */
export function followLink(here) {
  if (arrived(here.sessionId)) showChat(here)
}

/** Notes that a session is shown, and returns whether a link has led to it. @param {string} session */
export function arrived(session) {
  if (wanted !== session) return false
  wanted = ''
  return true
}

/** @param {DshLedgerProps} here */
function showChat({ openView, completeViewRequest }) {
  openView?.('chat', '')
  completeViewRequest?.()
}
