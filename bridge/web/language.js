// Text for people, in the language that dsh or `sidecar ui` is set to.
import { en } from './locales/en.js'
import { zh } from './locales/zh.js'

export const NAMESPACE = 'dsh-sidecar'

/** @type {ReturnType<DshClient['locale']['bind']>} */
let translate = (key) => key

/** @param {DshClient} ctx */
export function speak(ctx) {
  ctx.effect(() => ctx.locale.register(NAMESPACE, { en, zh }))
  translateWith(ctx.locale.bind(NAMESPACE))
}

/** @param {typeof translate} translator */
export function translateWith(translator) {
  translate = translator
}

/**
 * @param {keyof typeof en} key
 * @param {Record<string, string | number>} [values]
 */
export function t(key, values) {
  return translate(key, values)
}

/**
 * The text for one of the daemon's words. A word from a newer daemon or another package stands as it is.
 * @param {string} group
 * @param {string} word
 * @param {Record<string, string | number>} [values]
 */
export function named(group, word, values) {
  return `${group}.${word}` in en ? translate(`${group}.${word}`, values) : plain(word)
}

/** @typedef {keyof typeof en} Key */
/** @typedef {{[K in Key]: K extends `${infer Noun}.one` ? Noun : never}[Key]} Noun */

/**
 * @param {Noun} noun
 * @param {number} count
 */
export function counted(noun, count) {
  return t(`${noun}.${count === 1 ? 'one' : 'many'}`, { count: number(count) })
}

/** Joins those that are not empty, as the language spaces them. @param {unknown[]} parts */
export function sentences(...parts) {
  return parts.filter(Boolean).join(t('space'))
}

/** @param {unknown[]} parts */
export function listed(parts) {
  return parts.filter(Boolean).join(t('comma'))
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString(t('locale'))
}

/** As `span` in policies/units.py, so that the card and the terminal agree. @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms}ms`
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`
  const [seconds, minutes] = [Math.round(ms / 1000), Math.round(ms / 60_000)]
  if (ms < 3_600_000) return `${Math.floor(seconds / 60)}m${seconds % 60}s`
  return `${Math.floor(minutes / 60)}h${minutes % 60}m`
}

/** As in policies/units.py. @param {number} usd */
export function dollars(usd) {
  const maximumFractionDigits = usd >= 1 ? 2 : usd >= 0.001 ? 4 : 6
  return `$${usd.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits, useGrouping: false })}`
}

/** In the browser's time zone. @param {string | number} at */
export function moment(at) {
  const hour = /** @type {const} */ ({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' })
  return new Date(at).toLocaleString(t('locale'), { month: 'short', day: 'numeric', ...hour })
}

/** In the browser's time zone. @param {number} at */
export function clockTime(at) {
  return new Date(at).toLocaleTimeString(t('locale'), { hourCycle: 'h23' })
}

/** @param {string} day As `2026-12-02`. */
export function date(day) {
  return new Date(day).toLocaleDateString(t('locale'), { dateStyle: 'full', timeZone: 'UTC' })
}

/** React keeps markup as text. This marks what would be invisible, or would reorder its line. @param {string} text */
export function plain(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, '\ufffd')
}
