// Shows, in the Ledger, the step gate and the answers to advice that are in force.
import { useRef } from 'react'
import { Offer } from './advice.jsx'
import { isAway, useDaemon, useInForce } from './daemon.js'
import { named, t } from './language.js'

/** @param {{session: string}} props */
export function InForce({ session }) {
  const inForce = useInForce(session)
  const away = useDaemon(isAway)
  const heading = useRef(/** @type {HTMLHeadingElement | null} */ (null))
  if (!inForce || away) return null
  const { gate, advice, tightens } = inForce
  const source = named('source', gate.source, { samples: gate.samples })
  const action = inForce.observing && gate.action !== 'off' ? 'observed' : gate.action
  return (
    <section aria-label={t('inForce')}>
      <h2 className="sidecar-heading" tabIndex={-1} ref={heading}>
        {t('inForce')}
      </h2>
      <dl className="sidecar-card sidecar-details">
        <dt>{t('gate')}</dt>
        <dd>{named('gate', action, { limit: gate.limit, source })}</dd>
        <dt>{t('advice')}</dt>
        <dd>
          {advice.length === 0 && t('noAdvice')}
          {advice.map((answer) => (
            <Offer
              key={answer.kind}
              kind={answer.kind}
              tightens={tightens.includes(answer.kind)}
              answer={answer}
              onAnswered={() => heading.current?.focus()}
            />
          ))}
        </dd>
      </dl>
    </section>
  )
}
