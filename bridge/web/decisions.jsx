// What the policies did, in words for the person. The text that was stored with each can be unfolded.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { useInForce } from './daemon.js'
import { Decision } from './decision.jsx'
import { counted, t } from './language.js'
import { Prose } from './prose.jsx'
import { wordsFor } from './wording.js'

/** @typedef {import('./answers.js').Run} Run */

const SHOWN = 3

/** @param {{runs: import('./answers.js').Runs, session: string, bySubagents?: boolean}} props */
export function Decisions({ runs, session, bySubagents = false }) {
  const [all, setAll] = useState(false)
  const inForce = useInForce(session)
  const decisions = runs.decisions.filter((run) => !echoes(run, runs.decisions))
  if (!decisions.length) return null
  return (
    <div className="sidecar-decisions">
      <ul>
        {(all ? decisions : decisions.slice(0, SHOWN)).map((run) => (
          <Decision key={run.id} run={run} words={wordsFor(run, inForce)} bySubagent={bySubagents} />
        ))}
      </ul>
      {all && runs.omitted > 0 && (
        <p className="sidecar-quiet">
          <Prose text={counted('omitted', runs.omitted)} />
        </p>
      )}
      {decisions.length > SHOWN && (
        <Button size="sm" aria-expanded={all} onClick={() => setAll(!all)}>
          {t(all ? 'showFewer' : 'showAll')}
        </Button>
      )}
    </div>
  )
}

/**
 * Whether this is a cap's alert or warning, beside a stronger decision on the same cap.
 * @param {Run} run
 * @param {Run[]} all
 */
function echoes({ command, figures: { cap, model } }, all) {
  const stronger = command === 'alert' ? ['notice', 'hold', 'stop'] : command === 'notice' ? ['hold', 'stop'] : []
  return Boolean(cap) && !model && all.some((other) => other.figures.cap === cap && stronger.includes(other.command))
}
