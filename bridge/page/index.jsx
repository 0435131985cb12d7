// The page's frame: its header, the daemon's warnings, and the view that the address names.
import { useEffect, useRef, useState } from 'react'
import { createRoot } from 'react-dom/client'
import { sentences, t } from '../web/language.js'
import { Prose, Verbatim } from '../web/prose.jsx'
import { addressOf, useAddress } from './address.js'
import { LiveContext, versionOf } from './live.js'
import { Now } from './now.jsx'
import { Prompt } from './prompt.jsx'
import { Review } from './review.jsx'
import { useCall } from './server.js'
import { Spending } from './spending.jsx'
import { say, sayWord, setLanguage, when } from './words.js'

const POLL_MS = 2000
const TOAST_MS = 8000
const TABS = ['now', 'review', 'spending']
const darkScheme = matchMedia('(prefers-color-scheme: dark)')

/** Returns the browser's storage, or a stand-in where it is switched off. */
function storage() {
  try {
    return localStorage
  } catch {
    return { getItem: () => null, setItem() {} }
  }
}

/**
 * Returns the person's choice, which is remembered, or else the browser's.
 * @param {string} name
 * @param {string} usual
 * @returns {[string, (value: string) => void]}
 */
function useChoice(name, usual) {
  const [chosen, setChosen] = useState(storage().getItem(name))
  /** @param {string} value */
  function choose(value) {
    storage().setItem(name, value === usual ? '' : value)
    setChosen(value === usual ? '' : value)
  }
  return [chosen || usual, choose]
}

function Page() {
  const [dark, setDark] = useState(darkScheme.matches)
  useEffect(() => darkScheme.addEventListener('change', ({ matches }) => setDark(matches)), [])
  const [theme, chooseTheme] = useChoice('theme', dark ? 'dark' : 'light')
  const [language, chooseLanguage] = useChoice('language', navigator.language.startsWith('zh') ? 'zh' : 'en')
  setLanguage(language)
  document.documentElement.dataset.theme = theme

  const { view, filters } = useAddress()
  const tab = view === 'prompt' ? 'review' : TABS.includes(view) ? view : 'now'
  const { result, error, reload } = useCall('now', {}, { everyMs: POLL_MS })
  const now = error && result ? { titles: result.titles } : result
  document.title = `${sayWord('view', tab)} · dsh-sidecar`

  const [toast, announce] = useState('')
  useEffect(() => {
    const timer = setTimeout(() => announce(''), TOAST_MS)
    return () => clearTimeout(timer)
  }, [toast])

  const main = useRef(/** @type {HTMLElement | null} */ (null))
  useEffect(() => {
    if (now && document.activeElement === document.body) main.current?.focus() // the link that led here has gone
    scrollTo(0, 0)
  }, [view, filters.skip])

  const [otherTheme, otherLanguage] = [theme === 'dark' ? 'light' : 'dark', language === 'zh' ? 'en' : 'zh']
  return (
    <LiveContext.Provider value={{ now, version: versionOf(now), reload, announce }}>
      <header className="top">
        <span className="brand">
          <img src="icon.svg" alt="" />
          <span>dsh-sidecar</span>
        </span>
        <nav aria-label={say('views')}>
          {TABS.map((name) => (
            <a key={name} href={addressOf(name)} aria-current={name === tab && 'page'}>
              {sayWord('view', name)}
            </a>
          ))}
        </nav>
        <button type="button" className="ghost" lang={otherLanguage} onClick={() => chooseLanguage(otherLanguage)}>
          {say('otherLanguage')}
        </button>
        <button
          type="button"
          className="ghost theme"
          aria-label={sayWord('theme', otherTheme)}
          title={sayWord('theme', otherTheme)}
          onClick={() => chooseTheme(otherTheme)}
        />
      </header>
      <main ref={main} tabIndex={-1}>
        <Warnings now={now} error={error} />
        {tab === 'now' && <Now />}
        {view === 'review' && <Review filters={filters} />}
        {view === 'prompt' && <Prompt filters={filters} />}
        {view === 'spending' && <Spending filters={filters} theme={theme} />}
        <div className="toast" role="status">
          {toast && <Prose text={toast} />}
        </div>
      </main>
    </LiveContext.Provider>
  )
}

/** @param {{now?: import('./answers.js').Now, error?: string}} props */
function Warnings({ now, error }) {
  const { daemon, present, away } = now ?? {}
  const until = daemon?.pausedUntil && when(daemon.pausedUntil, `${present?.timezone}`, 'moment')
  const paused = until ? t('pausedUntil', { until }) : t('paused', { resume: 'sidecar resume' })
  const warnings = [
    error,
    daemon?.paused && sentences(paused, t(daemon.keepCaps ? 'paused.capsKept' : 'paused.capsLifted')),
    daemon?.mode === 'observe' && t('observing'),
    ...(daemon?.faults ?? []),
  ].flatMap((text) => text || [])
  return (
    <div className="warnings" role="status">
      {away && (
        <div className="warning">
          <strong>{say('away')}</strong> <Prose text={say('away.remedy')} />
          <Verbatim label={t('cause')} text={away} />
        </div>
      )}
      {warnings.map((text) => (
        <p className="warning" key={text}>
          <Prose text={text[0].toUpperCase() + text.slice(1)} />
        </p>
      ))}
    </div>
  )
}

storage().setItem('home', location.pathname) // for bookmarks; see FOLLOW_BOOKMARK in sidecar/ui/access.py
createRoot(/** @type {HTMLElement} */ (document.getElementById('page'))).render(<Page />)
