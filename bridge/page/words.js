// Words the page in the person's language. What dsh's card says too comes from ../web/language.js.
import { dollars, named, number, plain, t, translateWith } from '../web/language.js'
import { en } from '../web/locales/en.js'
import { zh } from '../web/locales/zh.js'
import { FOR_THE_SERVER, TEXTS } from './texts.js'

/** @typedef {Record<string, string | number>} Values */

let chinese = false

/** @param {string} language `en` or `zh`. */
export function setLanguage(language) {
  chinese = language === 'zh'
  /** @type {Record<string, string>} */
  const shared = chinese ? zh : en
  translateWith((key, values) => fill(shared[key] ?? key, values))
  document.documentElement.lang = t('locale')
}

export const inChinese = () => chinese

/**
 * @param {string} text
 * @param {Values} values
 */
function fill(text, values = {}) {
  return text.replace(/{(\w+)}/g, (blank, name) => `${values[name] ?? blank}`)
}

/**
 * @param {keyof typeof TEXTS} key
 * @param {Values} [values]
 */
export function say(key, values) {
  return fill(TEXTS[key][Number(chinese)], values)
}

/**
 * Returns the text for one of the server's words. An unknown word stands as it is.
 * @param {string} group
 * @param {string} word
 */
export function sayWord(group, word) {
  const key = /** @type {keyof typeof TEXTS} */ (`${group}.${word}`)
  return key in TEXTS ? say(key) : plain(word)
}

/**
 * Returns the server's own sentence, which the command line prints too, or in Chinese the one under `key`.
 * @param {string} english
 * @param {string} key
 */
export function translated(english, key) {
  return (chinese && FOR_THE_SERVER[key]) || plain(english)
}

/** @param {import('./answers.js').Line} line */
export function outcomeOf({ outcome, ending, stoppedBy, failure, jobEnding }) {
  if (!chinese) return plain(outcome)
  const cause = stoppedBy ? named('policy', stoppedBy) : failure && named('failure', failure)
  const check = ending === 'completed' && FOR_THE_SERVER[`check.${jobEnding?.check}`]
  const ended = check || translated(named('reason', ending), `ending.${ending}`)
  return cause ? t('ending', { ending: ended, cause }) : ended
}

/**
 * Marks a cost as the report's tables do.
 * @param {number} usd
 * @param {{estimated?: boolean, incomplete?: boolean, unpriced?: boolean}} doubts
 */
export function markedCost(usd, { estimated, incomplete, unpriced }) {
  if (unpriced && !usd) return say('unknown')
  return `${estimated ? '~' : ''}${dollars(usd)}${unpriced ? '+?' : incomplete ? '+' : ''}`
}

/** @param {number} points */
export function percent(points) {
  return `${number(Math.round(points * 10) / 10)}%`
}

/** @param {string} path */
export function projectName(path) {
  return plain(path.split('/').findLast(Boolean) ?? (path || say('noProject')))
}

const HOUR = /** @type {const} */ ({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' })
/** @satisfies {Record<string, Intl.DateTimeFormatOptions>} */
const FORMS = {
  time: HOUR,
  second: { ...HOUR, second: '2-digit' },
  weekday: { weekday: 'short', ...HOUR },
  moment: { month: 'short', day: 'numeric', ...HOUR },
  day: { weekday: 'long', month: 'long', day: 'numeric', year: 'numeric' },
  shortDay: { month: 'short', day: 'numeric' },
}
/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map()

/**
 * Words a time in the `timezone` setting, or in the browser's zone if it does not know that one.
 * @param {string | number} at
 * @param {string} timeZone
 * @param {keyof typeof FORMS} form
 */
export function when(at, timeZone, form) {
  const key = `${t('locale')} ${timeZone} ${form}`
  if (!formats.has(key)) {
    try {
      formats.set(key, new Intl.DateTimeFormat(t('locale'), { ...FORMS[form], timeZone }))
    } catch {
      formats.set(key, new Intl.DateTimeFormat(t('locale'), FORMS[form]))
    }
  }
  return `${formats.get(key)?.format(new Date(at))}`
}
