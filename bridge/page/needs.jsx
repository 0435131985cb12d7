// Lists what needs the person, each with its reason and the ways to deal with it.
import { plain, sentences } from '../web/language.js'
import { Mark } from '../web/marks.jsx'
import { Prose } from '../web/prose.jsx'
import { wordsFor } from '../web/wording.js'
import { addressOfPrompt } from './address.js'
import { keyOf, samePrompt, useLive, useTitles } from './live.js'
import { useFirst } from './parts.jsx'
import { Steering } from './steering.jsx'
import { inChinese, projectName, say, sayWord, translated } from './words.js'

/** @typedef {import('./answers.js').Need} Need */

const FIRST = 4

/** @param {{needs: Need[], linked?: boolean}} props */
export function Needs({ needs, linked = true }) {
  const waitingFirst = needs.toSorted((a, b) => Number(b.kind === 'waiting') - Number(a.kind === 'waiting'))
  const [shown, more] = useFirst(waitingFirst, FIRST)
  return (
    <>
      <ul className="card rows">
        {shown.map((need) => (
          <Entry key={keyOf(need) + need.kind} need={need} linked={linked} />
        ))}
      </ul>
      {more}
    </>
  )
}

/** @param {{need: Need, linked: boolean}} props */
function Entry({ need, linked }) {
  const running = useLive().now?.present?.prompts.find((each) => samePrompt(each, need))
  const [name, harness] = [projectName(need.project), useTitles()(need.harness)]
  const grantable = need.commands.some((command) => command.startsWith('sidecar allow '))
  const findings = inChinese() ? need.decisions.map((each) => wordsFor(each)?.finding) : []
  const waiting = need.kind === 'waiting'
  return (
    <li className="need" data-kind={need.kind}>
      <div className="body">
        <div className="line">
          <Mark tone={['damage', 'failed', 'stopped'].includes(need.kind) ? 'danger' : 'warning'}>
            {sayWord('kind', need.kind)}
          </Mark>
          <strong title={plain(need.project)}>{name}</strong>
          <span className="quiet">{harness}</span>
        </div>
        <p>
          <Prose text={sentences(...findings, translated(need.text, `need.${need.kind}`))} />
        </p>
        <details>
          <summary>{say('inTerminal')}</summary>
          <p className="quiet">{translated(need.advice, 'advice')}</p>
          <pre>{plain(need.commands.join('\n'))}</pre>
        </details>
      </div>
      <Steering
        session={need.session}
        name={name}
        allow={grantable || (waiting && Boolean(running?.asking))}
        stop={waiting}
        occasion={need.decisions[0]?.id ?? running?.budget.mutations?.used}
      >
        {linked && (
          <a
            className={need.kind === 'damage' ? 'button primary' : 'button'}
            href={addressOfPrompt(need)}
            aria-label={`${say('look')}: ${name}`}
          >
            {say('look')}
          </a>
        )}
      </Steering>
    </li>
  )
}
