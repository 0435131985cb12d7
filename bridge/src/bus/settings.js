// The bridge's settings: from its files at a cold start, then from the daemon's status and its verdicts.

/** @typedef {import('../wire.js').Settings} Settings */

/** @type {Settings} */
const DEFAULTS = {
  deadline_ms: 1000,
  on_failure: 'allow',
  after_denials: 5,
  exempt: [],
  followups: true,
  tools: {},
  checkpoints: {},
  resume: null,
}

/** The settings in force. What is saved for a cold start is what holds outside a pause. */
export class SettingsCache {
  #files
  #usual
  #projects
  /** @type {{settings: Settings, until: number} | undefined} */
  #pause

  /** @param {import('../files.js').Files} files */
  constructor(files) {
    this.#files = files
    this.#usual = merge(files.settings())
    this.#projects = new Map(Object.entries(files.projects()))
  }

  /** @param {string} [project] */
  of(project = '') {
    if (this.#pause && Date.now() < this.#pause.until) return this.#pause.settings
    const differing = this.#projects.get(project)
    return differing ? merge(differing, this.#usual) : this.#usual
  }

  /** @param {import('../wire.js').Status} status */
  update({ settings, paused, paused_until, unpaused }) {
    if (!settings) return
    const given = merge(settings, { ...this.#usual, resume: null })
    this.#pause = paused ? { settings: given, until: paused_until ?? Infinity } : undefined
    this.#usual = merge(unpaused ?? {}, given)
    this.#files.save(this.#usual)
  }

  /**
   * Notes the settings that a verdict gave as differing for a project.
   * @param {string} project
   * @param {import('../wire.js').Command['settings']} differing
   */
  note(project, differing = {}) {
    if (this.#pause || differing?.paused) return
    const json = JSON.stringify(differing)
    if (json === JSON.stringify(this.#projects.get(project) ?? {})) return
    if (json === '{}') this.#projects.delete(project)
    else this.#projects.set(project, differing)
    this.#files.saveProject(project, this.#projects.get(project))
  }
}

/**
 * The settings in force, with each of the given ones that has the right type. A wrong one would make a hook throw.
 * @param {Partial<Settings>} given
 * @param {Settings} [inForce]
 * @returns {Settings}
 */
function merge(given, inForce = DEFAULTS) {
  const fits = Object.entries(given ?? {}).filter(([name, value]) =>
    name === 'resume'
      ? value === null || isResume(value)
      : value?.constructor === inForce[/** @type {keyof Settings} */ (name)]?.constructor,
  )
  return { ...inForce, ...Object.fromEntries(fits) }
}

/** @param {any} value */
function isResume({ codes, never, wait_ms, give_up_after_ms }) {
  return [codes, never].every(Array.isArray) && [wait_ms, give_up_after_ms].every(Number.isFinite)
}
