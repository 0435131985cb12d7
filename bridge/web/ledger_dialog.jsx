// Opens the Ledger from a new session, where dsh shows no tabs.
import { Button } from '@deepseek-ai/dsh-client-ui-primitives'
import { useRef, useState } from 'react'
import { t } from './language.js'
import { Ledger } from './ledger.jsx'

/** @param {DshSlotProps} props */
export function LedgerDialog(props) {
  const [open, setOpen] = useState(false)
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null))

  function show() {
    setOpen(true)
    dialog.current?.showModal()
  }

  return (
    <>
      <p className="sidecar-right">
        <Button size="sm" variant="ghost" aria-haspopup="dialog" onClick={show}>
          {t('ledger')}
        </Button>
      </p>
      <dialog className="sidecar-dialog" aria-label={t('ledger')} ref={dialog} onClose={() => setOpen(false)}>
        <p className="sidecar-right">
          <Button size="sm" variant="ghost" onClick={() => dialog.current?.close()}>
            {t('close')}
          </Button>
        </p>
        {open && <Ledger {...props} />}
      </dialog>
    </>
  )
}
