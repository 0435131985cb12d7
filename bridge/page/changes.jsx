// Lists the files that a prompt changed in one working tree. Each opens into its diff, and can be undone.
import { useId, useMemo, useState } from 'react'
import { Decoration, Diff, Hunk, parseDiff } from 'react-diff-view'
import { number, plain } from '../web/language.js'
import { Mark } from '../web/marks.jsx'
import { Prose } from '../web/prose.jsx'
import { Empty, Pending, Section, useFirst } from './parts.jsx'
import { Restore } from './restore.jsx'
import { useCall } from './server.js'
import { say, sayWord } from './words.js'

/** @typedef {import('./answers.js').Checkpoint} Checkpoint */
/** @typedef {import('./answers.js').ChangedFile} ChangedFile */
/** @typedef {{kind: 'undo' | 'redo', keys: string[]}} Wanted */

const FIRST_FILES = 100
const OPEN_FILES = 3
const OPEN_LINES = 80
const FINDABLE_FROM = 10

/** @param {{checkpoint: Checkpoint, version: string, onRestored: () => void}} props */
export function Changes({ checkpoint, version, onRestored }) {
  const answer = useCall('changes', checkpoint, { version })
  const [wanted, setWanted] = useState(/** @type {Wanted | undefined} */ (undefined))
  const [sought, setSought] = useState('')
  const { files = [], warnings = [], running, changed, undone, root } = answer.result ?? {}
  const found = files.filter((file) => file.path.toLowerCase().includes(sought.trim().toLowerCase()))
  const [shown, more] = useFirst(found, FIRST_FILES)
  const buttons = changed && !running && (
    <div className="actions">
      {undone && (
        <button type="button" onClick={() => setWanted({ kind: 'redo', keys: [] })}>
          {say('redo.all')}
        </button>
      )}
      <button type="button" onClick={() => setWanted({ kind: 'undo', keys: [] })}>
        {say('undo.all')}
      </button>
    </div>
  )
  return (
    <Section title={say('changes')} count={files.length} aside={buttons}>
      <Pending {...answer} />
      {(running || warnings.length > 0) && (
        <div className="warning verbatim">
          <Prose text={[...(running ? [say('changes.running')] : []), ...warnings].join('\n')} />
        </div>
      )}
      {files.length >= FINDABLE_FROM && (
        <input
          type="search"
          aria-label={say('changes.find')}
          placeholder={say('changes.find')}
          value={sought}
          onChange={({ target }) => setSought(target.value)}
        />
      )}
      {answer.result && !found.length && <Empty text={say(files.length ? 'changes.noMatch' : 'changes.none')} />}
      {found.length > 0 && (
        <ul className="card files" aria-label={root}>
          {shown.map((file) => (
            <File
              key={file.keys[0]}
              file={file}
              checkpoint={checkpoint}
              early={files.indexOf(file) < OPEN_FILES}
              restore={running ? undefined : setWanted}
            />
          ))}
        </ul>
      )}
      {more}
      {wanted && (
        <Restore
          request={{ ...checkpoint, ...wanted }}
          onClose={() => setWanted(undefined)}
          onDone={() => {
            answer.reload()
            onRestored()
          }}
        />
      )}
    </Section>
  )
}

/** @param {{file: ChangedFile, checkpoint: Checkpoint, early: boolean, restore?: (wanted: Wanted) => void}} props */
function File({ file, checkpoint, early, restore }) {
  const { path, keys, movedFrom, linesAdded, linesDeleted } = file
  const lines = Number(linesAdded) + Number(linesDeleted)
  const [open, setOpen] = useState(early && lines > 0 && lines <= OPEN_LINES)
  const [id, kind] = [useId(), /** @type {Wanted['kind']} */ (file.undone ? 'redo' : 'undo')]
  const marks = /** @type {const} */ (['ignored', 'byGit', 'unsure']).filter((name) => file[name])
  return (
    <li>
      <div className="file">
        <button type="button" className="opener" aria-expanded={open} aria-controls={id} onClick={() => setOpen(!open)}>
          <span className="line">
            <code>{plain(movedFrom ? `${movedFrom} → ${path}` : path)}</code>
            <span className="quiet">{sayWord('change', movedFrom ? 'moved' : file.change)}</span>
            {marks.map((name) => (
              <Mark key={name}>{sayWord('file', name)}</Mark>
            ))}
            {!file.saved && <Mark tone="warning">{say('file.unsaved')}</Mark>}
            {file.undone && <Mark tone="info">{say('file.undone')}</Mark>}
          </span>
          {lines > 0 && (
            <span className="figure counts">
              <span className="added">+{number(Number(linesAdded))}</span>{' '}
              <span className="deleted">−{number(Number(linesDeleted))}</span>
            </span>
          )}
        </button>
        {restore && (
          <button
            type="button"
            className="ghost"
            aria-label={`${say(kind)}: ${plain(path)}`}
            onClick={() => restore({ kind, keys })}
          >
            {say(kind)}
          </button>
        )}
      </div>
      <div id={id}>
        {open &&
          (movedFrom ? (
            <p className="quiet remark">{say('why.same')}</p>
          ) : (
            <Patch checkpoint={checkpoint} file={file} />
          ))}
      </div>
    </li>
  )
}

/** @param {{checkpoint: Checkpoint, file: ChangedFile}} props */
function Patch({ checkpoint, file }) {
  const answer = useCall(
    'patch',
    { ...checkpoint, key: file.keys[0] },
    { version: `${file.linesAdded} ${file.linesDeleted}` },
  )
  const { hunks: text, why, cut } = answer.result ?? {}
  const hunks = useMemo(() => text && parseDiff(`--- a/file\n+++ b/file\n${plain(text)}`)[0].hunks, [text])
  const remark = why ? sayWord('why', why) : cut && say('cut', { id: checkpoint.id })
  return (
    <>
      <Pending {...answer} />
      {hunks && (
        <Diff viewType="unified" diffType="modify" hunks={hunks}>
          {(all) =>
            all.flatMap((hunk, index) => [
              ...(index ? [<Decoration key={`at ${hunk.content}`}>{hunk.content}</Decoration>] : []),
              <Hunk key={hunk.content} hunk={hunk} />,
            ])
          }
        </Diff>
      )}
      {remark && (
        <p className="quiet remark">
          <Prose text={remark} />
        </p>
      )}
    </>
  )
}
