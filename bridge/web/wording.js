// A built-in policy's decision in the person's language, from its figures. Its stored text is English, for the model.
import { clockTime, counted, dollars, duration, listed, moment, named, number, sentences, t } from './language.js'

/** @typedef {import('./answers.js').Decision} Decision */
/** @typedef {import('./answers.js').InForce} InForce */
/**
 * @typedef {object} Words
 * @property {string} finding True whether or not the decision was carried out.
 * @property {string} [outcome] What came of it, or how to go on. True only if it was.
 */
/** @typedef {(decision: Decision, inForce?: InForce) => Words | undefined} Wording */

const BUDGETS = ['files', 'mutations', 'payload bytes']
const LOOPS = ['rewrite', 'identical', 'poll', 'polling', 'cycle', 'noisy_cycle', 'compaction', 'failure']
const IDLE = ['idle_rounds', 'idle_steps']
const LEFT = ['subagent', 'queued', 'same']

/** @type {Record<string, Wording | undefined>} */
const BY_POLICY = {
  budget({ command, figures }, inForce) {
    if (figures.rule === 'uncounted') return { finding: t('budget.uncounted') }
    const crossed = BUDGETS.filter((name) => name in figures).map((name) => {
      const [reach, limit] = `${figures[name]}`.split('/').map((part) => number(Number(part)))
      return named('budget', name, { reach, limit })
    })
    if (!crossed.length) return
    if (figures.rule === 'overrun') return { finding: t('budget.overrun', { ...figures, crossed: listed(crossed) }) }
    const outcome = command === 'deny' && !inForce?.inJob ? t('budget.on') : ''
    return { finding: t('budget', { crossed: listed(crossed) }), outcome }
  },

  discard({ figures }) {
    if (figures.rule !== 'lost_work') return { finding: t('discard', figures) }
    return { finding: t('discard.lost', { ...figures, files: counted('files', Number(figures.files)) }) }
  },

  spend({ id, command, figures }, inForce) {
    if (figures.model) {
      const finding = t(figures.estimated ? 'unpriced.estimated' : 'unpriced', figures)
      return { finding, outcome: t(command === 'stop' ? 'unpriced.stop' : 'unpriced.on') }
    }
    const [cap, spent, limit] = [`${figures.cap}`, Number(figures.spent_usd), Number(figures.limit_usd)]
    const values = { spender: named('spender', cap), spent: dollars(spent), limit: dollars(limit) }
    const used = t(spent >= limit ? 'cap.reached' : 'cap.near', values)
    const granted = figures.granted_usd && t('cap.granted', { usd: dollars(Number(figures.granted_usd)) })
    const finding = sentences(used, granted, figures.estimated && t('cap.estimated'))
    if (command === 'notice') return { finding, outcome: t('cap.told') }
    if (command === 'alert') return { finding }
    // The stored figures are those of their day. A remedy comes from the cap as it is now, or it might lower it.
    const now = inForce?.reached.find((reached) => reached.cap === cap)
    const to = now ? above(now.spentUsd, now.limitUsd) : above(spent, limit)
    if (cap === 'max_usd_per_job') return { finding, outcome: t('cap.job', { to }) }
    const raise = howToRaise(`spend.${cap}`, to, inForce)
    if (command === 'hold')
      return { finding, outcome: inForce?.waits.some((wait) => wait.id === id) ? t('cap.held', { raise }) : '' }
    if (!now) return { finding }
    if (inForce?.inJob) return { finding, outcome: t('cap.inJob', { raise }) }
    return { finding, outcome: t('cap.on', { renewal: named('renewal', cap), raise }) }
  },

  quota: ({ figures }) =>
    figures.limit_percent
      ? { finding: t('quota', { ...figures, used_percent: number(Number(figures.used_percent)) }) }
      : undefined,

  night({ figures }) {
    if (!figures.limit_usd) return { finding: t('night.week', figures) }
    const [spent, limit] = [figures.spent_usd, figures.limit_usd].map((usd) => dollars(Number(usd)))
    return { finding: t('night.usd', { spent, limit }) }
  },

  loop: ({ figures }) =>
    LOOPS.includes(`${figures.rule}`) ? { finding: named('loop', `${figures.rule}`, figures) } : undefined,

  retry: ({ figures }) => ({
    finding: counted(figures.by_tool ? 'retry.tool' : 'retry.call', Number(figures.failures)),
  }),

  slow: ({ figures }) => ({
    finding: t('slow', {
      program: figures.program || 'shell',
      took: duration(Number(figures.ms)),
      limit: duration(Number(figures.limit)),
    }),
  }),

  step_gate: ({ figures }) => ({ finding: t('stepGate', figures), outcome: t('stepGate.on') }),

  stop: ({ figures }, inForce) =>
    'steps' in figures ? { finding: t('streak', figures), outcome: howToRestart(inForce) } : undefined,

  progress({ command, figures }, inForce) {
    if (!IDLE.includes(`${figures.rule}`)) return
    const outcome = command === 'stop' ? howToRestart(inForce) : t('progress.told', figures)
    return { finding: named('progress', `${figures.rule}`, figures), outcome }
  },

  continue({ command, figures }) {
    if (command === 'followup') return { finding: t('cutOff'), outcome: t('cutOff.continued') }
    const why = LEFT.includes(`${figures.rule}`) && named('cutOff', `${figures.rule}`)
    return { finding: sentences(t('cutOff'), command === 'alert' ? t('cutOff.cap', figures) : why || t('cutOff.left')) }
  },

  resume({ at, command, figures }) {
    if (command === 'alert') return { finding: t('outage.over', { waited: duration(Number(figures.waited_ms)) }) }
    const finding = t('outage', { cause: providerFault(figures.cause) })
    if (command === 'retry') return { finding, outcome: t('outage.retried') }
    if (command === 'skip')
      return { finding, outcome: t('outage.gaveUp', { limit: duration(Number(figures.limit_ms)) }) }
    return { finding, outcome: t('outage.tooLong', { until: moment(at + Number(figures.retry_after_ms)) }) }
  },

  notify: () => ({ finding: t('alerted') }),

  person({ command, figures }, inForce) {
    if (command === 'stop') return { finding: t('person.stop'), outcome: howToRestart(inForce) }
    if (command !== 'grant') return { finding: named('person', command) }
    const amounts = [
      figures.files && counted('files', Number(figures.files)),
      figures.mutations && counted('changes', Number(figures.mutations)),
      figures.usd && dollars(Number(figures.usd)),
      figures.quota && t('person.quota'),
    ]
    return { finding: t(figures.next_prompt ? 'person.grant.next' : 'person.grant', { amounts: listed(amounts) }) }
  },
}

/** These are worded from the command alone. Any other decision with no figures keeps its stored text. */
const NEED_NO_FIGURES = ['continue', 'person']

/**
 * Nothing for a decision that only its stored text explains, such as a plugin's.
 * @type {Wording}
 */
export function wordsFor(decision, inForce) {
  const { policy, figures } = decision
  if (figures.on_failure) return { finding: t('unjudged', { policy }) }
  const worded = Object.hasOwn(BY_POLICY, policy) && (Object.keys(figures).length || NEED_NO_FIGURES.includes(policy))
  return worded ? BY_POLICY[policy]?.(decision, inForce) : undefined
}

/** A retry, while its wait lasts. @param {Decision} decision */
export function waitingToResume({ at, figures }) {
  const next = t('outage.waiting', { at: clockTime(at + Number(figures.wait_ms)) })
  return sentences(t('outage', { cause: providerFault(figures.cause) }), next)
}

/** @param {string | number} cause As `RATE_LIMIT, HTTP 429`. */
function providerFault(cause) {
  const [code, ...rest] = `${cause}`.split(', ')
  return listed([named('failure', code), ...rest])
}

/**
 * The lowest multiple of a limit that is above what was spent.
 * @param {number} spent
 * @param {number} limit
 */
function above(spent, limit) {
  return Number((limit * (Math.floor(Number((spent / limit).toFixed(9))) + 1)).toFixed(6))
}

/** @param {InForce} [inForce] */
function howToRestart(inForce) {
  return t(inForce?.inJob ? 'runAgain' : 'sendAgain')
}

/**
 * As in policies/wording.py: `sidecar config set` would not reach a key that an override sets.
 * @param {string} key
 * @param {number} to
 * @param {InForce} [inForce]
 */
function howToRaise(key, to, inForce) {
  const overridden = inForce?.overridden.includes(key)
  if (overridden && inForce?.inJob) return t('raise.job', { key, to })
  const way = t(overridden ? 'raise.override' : 'raise', { key, to })
  return inForce?.remote ? t('raise.remote', { way }) : way
}
