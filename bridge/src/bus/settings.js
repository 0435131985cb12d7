// The bridge's settings, from a file and from the bus. One of a wrong type would make a hook throw into dsh.

/** @typedef {import('../wire.js').Settings} Settings */

/** @type {Settings} */
const FALLBACK = { deadline_ms: 1000, on_failure: 'allow', after_denials: 5, exempt: [], followups: true, tools: {} }

/**
 * The settings in force, with each of the given ones that has the right type.
 * @param {Partial<Settings>} given
 * @param {Settings} [inForce]
 * @returns {Settings}
 */
export function merge(given, inForce = FALLBACK) {
  const fits = Object.entries(given ?? {}).filter(
    ([name, value]) => value?.constructor === inForce[/** @type {keyof Settings} */ (name)]?.constructor,
  )
  return { ...inForce, ...Object.fromEntries(fits) }
}
