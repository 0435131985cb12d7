// The small parts that several views are made of.
import { useId, useState } from 'react'
import { duration, number, sentences } from '../web/language.js'
import { Prose } from '../web/prose.jsx'
import { markedCost, percent, say } from './words.js'

/** @typedef {import('react').ReactNode} Node */

/** @param {{title: string, count?: number, aside?: Node, children: Node}} props */
export function Section({ title, count, aside, children }) {
  const id = useId()
  return (
    <section aria-labelledby={id}>
      <div className="heading">
        <h2 id={id}>{title}</h2>
        {Boolean(count) && <span className="count">{number(Number(count))}</span>}
        {aside && <div className="aside">{aside}</div>}
      </div>
      {children}
    </section>
  )
}

/** @param {{text: string, hint?: string}} props */
export function Empty({ text, hint }) {
  return (
    <div className="card empty">
      <p>
        <Prose text={text} />
      </p>
      {hint && (
        <p className="quiet">
          <Prose text={hint} />
        </p>
      )}
    </div>
  )
}

/** Shows why a call failed. The header already says so if the server has ended. @param {{error?: string}} props */
export function Failure({ error }) {
  if (!error) return null
  return (
    <p className="failure" role="alert">
      <Prose text={error} />
    </p>
  )
}

/** Stands in for a result that is loading, and says so if it failed. @param {{result?: unknown, error?: string}} props */
export function Pending({ result, error }) {
  if (error) return error === say('ended') ? null : <Failure error={error} />
  return result ? null : <p className="quiet loading">{say('loading')}</p>
}

/** @param {{label: string, used: number, limit: number, figure: string, note?: string, cap?: number | null}} props */
export function Gauge({ label, used, limit, figure, note, cap }) {
  const share = used / (cap || limit)
  return (
    <div className="gauge" data-level={share >= 1 ? 'full' : share >= 0.8 ? 'high' : 'low'}>
      <span>{label}</span>
      <span className="figure">{figure}</span>
      <div className="track">
        <meter min={0} max={limit} value={used} aria-label={label} aria-valuetext={figure} />
        <span className="fill" style={{ width: `${Math.min(100, (used / limit) * 100)}%` }} />
        {cap && <span className="tick" style={{ left: `${cap}%` }} />}
      </div>
      {note && <span className="note quiet">{note}</span>}
    </div>
  )
}

/** Leaves out those with no value. @param {{figures: [string, string | false][]}} props */
export function Tiles({ figures }) {
  return (
    <dl className="tiles card">
      {figures.map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  )
}

/**
 * @param {import('./answers.js').Sums} sums
 * @returns {[string, string | false][]}
 */
export function figuresOf(sums) {
  return [
    [say('cost'), markedCost(sums.costUsd, sums)],
    [say('worked'), duration(sums.workedMs)],
    [say('waited'), duration(sums.waitedMs)],
    [say('files'), sums.changedFiles !== null && number(sums.changedFiles)],
    [say('week'), sums.weekPercent !== null && percent(sums.weekPercent)],
  ]
}

/** Explains the marks on costs. @param {{estimated: unknown, incomplete: unknown, unpriced: unknown, more?: unknown[]}} props */
export function Footnote({ estimated, incomplete, unpriced, more = [] }) {
  const marks = [
    estimated && say('mark.estimated'),
    incomplete && say('mark.incomplete'),
    unpriced && say('mark.unpriced'),
  ]
  return <p className="quiet footnote">{sentences(say('listPrices'), ...marks, ...more)}</p>
}

/**
 * Returns the start of a long list, and a button for more of it.
 * @template T
 * @param {T[]} all
 * @param {number} first
 * @returns {[T[], Node]}
 */
export function useFirst(all, first, step = 200) {
  const [shown, setShown] = useState(first)
  const left = all.length - shown
  const more = left > 0 && (
    <button type="button" className="more" onClick={() => setShown(shown + step)}>
      {say('more', { count: number(Math.min(left, step)) })}
    </button>
  )
  return [all.slice(0, shown), more]
}
