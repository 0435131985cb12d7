// The view Now: what needs the person, the running agents, the caps and usage windows, and the night.
import { counted, dollars, duration, number, plain, t } from '../web/language.js'
import { Mark } from '../web/marks.jsx'
import { addressOfPrompt } from './address.js'
import { isWaiting, keyOf, useLive, useTitles } from './live.js'
import { Needs } from './needs.jsx'
import { Night } from './night.jsx'
import { Empty, Gauge, Pending, Section } from './parts.jsx'
import { useCall } from './server.js'
import { Steering } from './steering.jsx'
import { markedCost, percent, projectName, say, sayWord, when } from './words.js'

/** @typedef {import('./answers.js').Present} Present */
/** @typedef {import('./answers.js').Cap} Cap */

const NEEDS_MS = 10_000
const OWN_CAPS = ['max_usd_per_prompt', 'max_usd_per_session', 'max_usd_per_job']

export function Now() {
  const { now, version } = useLive()
  const summary = useCall('summary', { since: '24h' }, { version, everyMs: NEEDS_MS })
  const present = now?.present
  // With the daemon away, the store's last word on a wait may no longer be true.
  const needs = summary.result?.needs.filter((need) => present || need.kind !== 'waiting')
  return (
    <div className="columns">
      <h1 className="unseen">{say('view.now')}</h1>
      <div className="stack">
        <Section title={say('needs')} count={needs?.length}>
          <Pending {...summary} />
          {needs && (needs.length ? <Needs needs={needs} /> : <Empty text={say('needs.none')} />)}
        </Section>
        <Section title={say('running')} count={present && present.prompts.length + present.omitted}>
          {present ? <Agents present={present} /> : now ? <Empty text={say('away.agents')} /> : <Pending />}
        </Section>
      </div>
      {present && (
        <div className="stack">
          <Section title={say('limits')}>
            <Limits present={present} hostNames={now.hostNames ?? {}} />
          </Section>
          <Section title={say('night')}>
            <Night night={present.night} zone={present.timezone} />
          </Section>
        </div>
      )}
    </div>
  )
}

/** @param {{present: Present}} props */
function Agents({ present: { prompts, caps, omitted } }) {
  if (!prompts.length) return <Empty text={say('running.none')} hint={say('running.hint')} />
  return (
    <ul className="card rows">
      {prompts.map((prompt) => (
        <Agent
          key={keyOf(prompt)}
          prompt={prompt}
          caps={caps.filter((cap) => OWN_CAPS.includes(cap.cap) && cap.spender === prompt.session)}
        />
      ))}
      {omitted > 0 && <li className="quiet">{say('andMore', { count: number(omitted) })}</li>}
    </ul>
  )
}

/** @param {{prompt: import('./answers.js').Running, caps: Cap[]}} props */
function Agent({ prompt, caps }) {
  const name = projectName(prompt.project)
  const budgets = Object.entries(prompt.budget).filter(([, { limit }]) => limit > 0)
  const [measure, share] = budgets.toSorted(([, a], [, b]) => b.used / b.limit - a.used / a.limit)[0] ?? []
  const facts = [
    markedCost(prompt.costUsd, prompt),
    counted('changed', prompt.changedFiles),
    duration(prompt.ageMs),
    prompt.subagents && counted('subagents', prompt.subagents),
  ]
  return (
    <li className="agent">
      <div className="body">
        <div className="line">
          <a href={addressOfPrompt(prompt)} title={plain(prompt.project)}>
            <strong>{name}</strong>
          </a>
          <span className="quiet">{useTitles()(prompt.harness)}</span>
          <Mark tone={isWaiting(prompt.state) || prompt.stopping ? 'warning' : 'info'}>
            {sayWord('state', prompt.stopping ? 'stopping' : prompt.state)}
          </Mark>
          {prompt.paused && <Mark tone="warning">{t('wasPaused')}</Mark>}
        </div>
        <p className="figure">{facts.filter(Boolean).join(' · ')}</p>
        <div className="gauges">
          {share && (
            <Gauge
              label={sayWord('budget', `${measure}`)}
              {...share}
              figure={say('of', { used: number(share.used), limit: number(share.limit) })}
            />
          )}
          {caps.map((cap) => (
            <CapGauge key={cap.cap} cap={cap} />
          ))}
        </div>
      </div>
      <Steering
        session={prompt.session}
        name={name}
        allow={!isWaiting(prompt.state) && Boolean(share && share.used >= share.limit)}
        stop
        occasion={share?.limit}
      />
    </li>
  )
}

/** @param {{cap: Cap, whose?: string}} props */
function CapGauge({ cap, whose }) {
  const figure = say('of', { used: markedCost(cap.spentUsd, cap), limit: dollars(cap.limitUsd) })
  const label = [sayWord('cap', cap.cap), whose].filter(Boolean).join(' · ')
  return <Gauge label={label} used={cap.spentUsd} limit={cap.limitUsd} figure={figure} />
}

/** @param {{present: Present, hostNames: Record<string, string>}} props */
function Limits({ present: { caps, windows, timezone }, hostNames }) {
  const titleOf = useTitles()
  const shared = caps.filter((cap) => !OWN_CAPS.includes(cap.cap))
  if (!shared.length && !windows.length) return <Empty text={say('limits.none')} />
  const severalHosts = windows.some(({ host }) => host !== windows[0].host)
  return (
    <div className="card padded">
      {shared.map((cap) => (
        <CapGauge
          key={cap.cap + cap.spender}
          cap={cap}
          whose={cap.cap.includes('project') ? projectName(cap.spender) : plain(hostNames[cap.spender])}
        />
      ))}
      {windows.map(({ host, harness, window, usedPercent, limitPercent, resetsAt, runsOutAt, ageMs }) => {
        const [kind, ...limit] = window.split(':')
        const label = [titleOf(harness), severalHosts && host, sayWord('window', kind), ...limit]
        const notes = [
          runsOutAt && say('runsOut', { at: when(runsOutAt, timezone, 'weekday') }),
          say('resets', { at: when(resetsAt, timezone, 'weekday') }),
          limitPercent && say('capAt', { limit: percent(limitPercent) }),
          ageMs >= 60_000 && say('read', { age: duration(ageMs) }),
        ]
        const [name, note] = [label, notes].map((parts) => plain(parts.filter(Boolean).join(' · ')))
        return (
          <Gauge
            key={name}
            label={name}
            used={usedPercent}
            limit={100}
            cap={limitPercent}
            figure={percent(usedPercent)}
            note={note}
          />
        )
      })}
    </div>
  )
}
