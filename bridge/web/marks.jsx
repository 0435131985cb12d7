// The tags that set a turn apart from one that simply ran to its end.
import { counted, named, t } from './language.js'

/** @typedef {'stop' | 'danger' | 'warning' | 'info' | 'plain'} Tone */

const WARNED = ['interrupted', 'held', 'approval', 'resuming']

/** dsh's own tags are too faint to read in its light theme. @param {{tone?: Tone, children: string}} props */
export function Mark({ tone = 'plain', children }) {
  return (
    <span className="sidecar-mark" data-tone={tone}>
      {children}
    </span>
  )
}

/** @param {{record: import('./answers.js').TurnRecord}} props */
export function Marks({ record }) {
  const { blocked, unchecked, gap, resumes } = record
  return (
    <>
      <Ending record={record} />
      {blocked > 0 && <Mark tone="danger">{t('denied', { count: blocked })}</Mark>}
      {Object.keys(record.wouldDeny).length > 0 && <Mark tone="warning">{t('wouldDeny')}</Mark>}
      {(unchecked > 0 || gap) && <Mark tone="warning">{unchecked ? counted('unchecked', unchecked) : t('gap')}</Mark>}
      {record.incomplete && <Mark tone="warning">{t('incomplete')}</Mark>}
      {record.paused && <Mark tone="warning">{t('wasPaused')}</Mark>}
      {record.observed && <Mark tone="warning">{t('wasObserved')}</Mark>}
      {resumes > 0 && <Mark tone="info">{counted('resumes', resumes)}</Mark>}
      {record.continued && <Mark>{t('continuation')}</Mark>}
      {record.fromLog && <Mark>{t('fromLog')}</Mark>}
      {record.estimated && <Mark>{t('estimated')}</Mark>}
    </>
  )
}

/** @param {{record: import('./answers.js').TurnRecord}} props */
function Ending({ record: { reason, stoppedBy, failure } }) {
  if (!reason || reason === 'completed') return null
  const ending = named('reason', reason)
  const cause = stoppedBy ? named('policy', stoppedBy) : failure && named('failure', failure)
  const tone = ['stopped', 'error'].includes(reason) ? 'stop' : WARNED.includes(reason) ? 'warning' : 'plain'
  return <Mark tone={tone}>{cause ? t('ending', { ending, cause }) : ending}</Mark>
}
