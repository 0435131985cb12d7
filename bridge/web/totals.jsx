// What some turns add up to: those of a prompt, or of a day.
import { Fragment } from 'react'
import { counted, dollars, t } from './language.js'
import { Mark } from './marks.jsx'

/** @param {{totals: import('./answers.js').Totals, title?: string}} props */
export function Totals({ totals, title }) {
  const { blocked, stopped, failed, subagents, incomplete, unpriced, estimated } = totals
  const known = totals.costUsd > 0 || !unpriced
  const cost = t(!known ? 'cost.unknown' : incomplete || unpriced ? 'cost.atLeast' : 'cost', {
    cost: dollars(totals.costUsd),
  })
  const share = totals.subagentCostUsd > 0 ? t('share', { cost: dollars(totals.subagentCostUsd) }) : ''
  const counts = [
    counted('turns', totals.turns),
    subagents && counted('subagents', subagents) + share,
    counted('tokens', totals.tokens),
  ]
  return (
    <p className="sidecar-line sidecar-totals">
      <strong>{title ? `${title} · ${cost}` : cost}</strong>
      <span className="sidecar-quiet sidecar-counts">
        {counts.filter(Boolean).map((count, index) => (
          <Fragment key={count}>
            {index > 0 && ' · '}
            <span>{count}</span>
          </Fragment>
        ))}
      </span>
      {stopped > 0 && <Mark tone="stop">{t('total.stopped', { count: stopped })}</Mark>}
      {failed > 0 && <Mark tone="stop">{t('total.failed', { count: failed })}</Mark>}
      {blocked > 0 && <Mark tone="danger">{t('denied', { count: blocked })}</Mark>}
      {incomplete > 0 && <Mark tone="warning">{t('total.incomplete', { count: incomplete })}</Mark>}
      {unpriced > 0 && <Mark tone="warning">{t('total.unpriced', { count: unpriced })}</Mark>}
      {estimated > 0 && <Mark>{t('total.estimated', { count: estimated })}</Mark>}
    </p>
  )
}
