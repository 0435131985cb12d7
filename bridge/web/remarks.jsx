// What a turn's marks mean, in sentences.
import { named, sentences, t } from './language.js'
import { Prose } from './prose.jsx'

/** @param {{record: import('./answers.js').TurnRecord}} props */
export function Remarks({ record }) {
  const text = sentences(
    record.continued && t('remark.continued'),
    record.reason === 'error' &&
      record.failure &&
      t('remark.failed', { code: record.failure, cause: named('failure', record.failure) }),
    record.reason === 'interrupted' && t('remark.interrupted'),
    record.incomplete && t('remark.incomplete'),
    record.estimated && t('remark.estimated'),
    record.paused && t('remark.paused'),
    record.observed && t('remark.observed'),
    record.fromLog && t('remark.fromLog'),
  )
  return (
    text && (
      <p>
        <Prose text={text} />
      </p>
    )
  )
}
