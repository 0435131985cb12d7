// Draws each day's cost as a bar, which leads to that day's prompts.
import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from 'chart.js'
import { useEffect, useRef } from 'react'
import { counted, dollars, t } from '../web/language.js'
import { say, when } from './words.js'

/** @typedef {import('./answers.js').Spent} Spent */

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip)

const DAY_MS = 86_400_000
const MOST_IDLE_DAYS = 366

/** @param {Spent} spent */
const isDoubtful = (spent) => spent.estimatedTurns + spent.incompleteTurns + spent.unpricedTurns > 0

/** @param {{days: Spent[], first: string, last: string, theme: string, addressOf: (day: string) => string}} props */
export function DayChart({ days, first, last, theme, addressOf }) {
  const canvas = useRef(/** @type {HTMLCanvasElement | null} */ (null))
  const lead = useRef(addressOf)
  lead.current = addressOf

  useEffect(() => {
    if (!canvas.current) return
    const style = getComputedStyle(canvas.current)
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`)
    const spent = new Map(days.map((day) => [day.name, day]))
    const names = everyDay(first, days[0].name, last)
    const rows = names.map((name) => spent.get(name))
    const ticks = { color: colour('quiet'), font: { family: style.fontFamily } }
    const chart = new Chart(canvas.current, {
      type: 'bar',
      data: {
        labels: names.map((name) => when(name, 'UTC', 'shortDay')),
        datasets: [
          {
            data: rows.map((row) => row?.knownCostUsd ?? null),
            backgroundColor: rows.map((row) => colour(row && isDoubtful(row) ? 'accent-faint' : 'accent')),
            hoverBackgroundColor: colour('ink'),
            borderRadius: 3,
            maxBarThickness: 48,
            minBarLength: 2,
          },
        ],
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: 'index', intersect: false },
        scales: {
          x: {
            grid: { display: false },
            border: { color: colour('rule') },
            ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 28 },
          },
          y: {
            grid: { color: colour('rule') },
            border: { display: false },
            ticks: { ...ticks, maxTicksLimit: 5, callback: (usd) => dollars(Number(usd)).replace(/\.00$/, '') },
          },
        },
        plugins: {
          tooltip: {
            displayColors: false,
            filter: ({ dataIndex }) => Boolean(rows[dataIndex]),
            callbacks: {
              label: ({ dataIndex }) =>
                `${rows[dataIndex]?.cost} · ${counted('turns', Number(rows[dataIndex]?.turns))}`,
            },
          },
        },
        onHover: (_, [bar], { canvas }) => canvas.classList.toggle('leads', Boolean(bar && rows[bar.index])),
        onClick: (_, [bar]) => bar && rows[bar.index] && location.assign(lead.current(names[bar.index])),
      },
    })
    return () => chart.destroy()
  }, [days, first, last, theme, t('locale')])

  return (
    <>
      <div className="chart">
        <canvas ref={canvas} role="img" aria-label={say('chart')} />
      </div>
      {days.some(isDoubtful) && (
        <ul className="line key quiet">
          <li>{say('recorded')}</li>
          <li data-doubtful="true">{say('doubtful')}</li>
        </ul>
      )}
    </>
  )
}

/**
 * Returns the period's days, also those with no turn. A long time before the first turn is left out.
 * @param {string} first
 * @param {string} firstUsed
 * @param {string} last
 */
function everyDay(first, firstUsed, last) {
  const start = Math.max(Date.parse(first), Date.parse(firstUsed) - MOST_IDLE_DAYS * DAY_MS)
  const length = (Date.parse(last) - start) / DAY_MS + 1
  return Array.from({ length }, (_, n) => new Date(start + n * DAY_MS).toISOString().slice(0, 10))
}
