// Starts a night, shows the one that runs with what could spoil it, and ends it.
import { useEffect, useRef, useState } from 'react'
import { dollars, sentences } from '../web/language.js'
import { Prose } from '../web/prose.jsx'
import { addressOf } from './address.js'
import { useLive } from './live.js'
import { Failure, Gauge } from './parts.jsx'
import { call, useAction, useCall } from './server.js'
import { markedCost, percent, say, when } from './words.js'

/** @param {{night: import('./answers.js').Night | null, zone: string}} props */
export function Night({ night, zone }) {
  const { reload } = useLive()
  const { act, error } = useAction()
  const [done, setDone] = useState(/** @type {'' | 'started' | 'ended'} */ (''))
  const card = useRef(/** @type {HTMLDivElement | null} */ (null))
  // The button that was pressed has gone, so the keyboard goes on from the card.
  useEffect(() => void (done && document.activeElement === document.body && card.current?.focus()), [Boolean(night)])

  /** @param {import('react').FormEvent<HTMLFormElement>} submit */
  function start(submit) {
    submit.preventDefault()
    const { usd, week, until } = Object.fromEntries(new FormData(submit.currentTarget))
    act(async () => {
      await call('night_start', { usd: Number(usd) || null, weekPercent: Number(week) || null, until: until || null })
      setDone('started')
      reload()
    })
  }

  async function end() {
    await call('night_end')
    setDone('ended')
    reload()
  }

  return (
    <div className="card padded" ref={card} tabIndex={-1}>
      {night ? (
        <>
          <p>{say('night.runs', { at: when(night.until, zone, 'weekday') })}</p>
          <Used night={night} />
          {done === 'started' && <Spoilers />}
          <div className="actions">
            <button type="button" onClick={(click) => click.detail > 1 || act(end)}>
              {say('night.end')}
            </button>
          </div>
        </>
      ) : (
        <form onSubmit={start}>
          {done === 'ended' ? (
            <p role="status">
              {say('night.ended')} <a href={addressOf('review')}>{say('night.summary')}</a>
            </p>
          ) : (
            <p>{say('night.about')}</p>
          )}
          <div className="fields">
            <label>
              {say('night.usd')}
              <input name="usd" type="number" min="0.01" max="1000000" step="any" />
            </label>
            <label>
              {say('night.week')}
              <input name="week" type="number" min="1" max="100" step="any" />
            </label>
            <label>
              {say('night.until')}
              <input name="until" type="time" />
            </label>
          </div>
          <p className="quiet footnote">{say('night.empty')}</p>
          <button type="submit">{say('night.start')}</button>
        </form>
      )}
      <Failure error={error} />
    </div>
  )
}

/** @param {{night: import('./answers.js').Night}} props */
function Used({ night }) {
  const { spentUsd, limitUsd, weekPercent, limitWeekPercent } = night
  const spent = markedCost(spentUsd, night)
  return (
    <>
      {limitUsd ? (
        <Gauge
          label={say('night.spent')}
          used={spentUsd}
          limit={limitUsd}
          figure={say('of', { used: spent, limit: dollars(limitUsd) })}
        />
      ) : (
        <p className="gauge">
          <span>{say('night.spent')}</span> <span className="figure">{spent}</span>
        </p>
      )}
      {limitWeekPercent && (
        <Gauge
          label={say('week')}
          used={weekPercent}
          limit={limitWeekPercent}
          figure={say('of', { used: percent(weekPercent), limit: percent(limitWeekPercent) })}
        />
      )}
    </>
  )
}

function Spoilers() {
  const { result, error } = useCall('night_spoilers', {})
  if (!result) return error ? <Failure error={error} /> : <p className="quiet">{say('night.checking')}</p>
  if (!result.length) return null
  return (
    <div className="warning" role="alert">
      <strong>{say('night.spoilers')}</strong>
      <ul>
        {result.map(({ detail, remedy }) => (
          <li key={detail}>
            <Prose text={sentences(`${detail[0].toUpperCase()}${detail.slice(1).replace(/\.$/, '')}.`, remedy)} />
          </li>
        ))}
      </ul>
    </div>
  )
}
