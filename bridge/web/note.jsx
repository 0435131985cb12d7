// The field for a note on advice.
import { Input } from '@deepseek-ai/dsh-client-ui-primitives'
import { useId } from 'react'
import { t } from './language.js'

const MAX_NOTE_CHARS = 2000

/** @param {{value: string, onChange(value: string): void, onSave(): void, onClose(): void}} props */
export function Note({ value, onChange, onSave, onClose }) {
  const hint = useId()

  /** @param {import('react').KeyboardEvent} press */
  function onKeyDown(press) {
    // While Chinese is being typed, these keys belong to the input method.
    if (press.nativeEvent.isComposing || !['Enter', 'Escape'].includes(press.key)) return
    press.preventDefault()
    press.stopPropagation()
    if (press.key === 'Enter') onSave()
    else onClose()
  }

  return (
    <div className="sidecar-note">
      <Input
        autoFocus
        aria-label={t('note')}
        aria-describedby={hint}
        placeholder={t('note')}
        maxLength={MAX_NOTE_CHARS}
        value={value}
        onChange={(change) => onChange(change.target.value)}
        onKeyDown={onKeyDown}
      />
      <p id={hint} className="sidecar-quiet sidecar-small">
        {t('note.keys')}
      </p>
    </div>
  )
}
