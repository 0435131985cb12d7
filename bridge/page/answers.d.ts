// What the calls in sidecar/ui/ answer.
import type { Decision, TurnRecord } from '../web/answers.js'

export interface Whose {
  session: string
  prompt: number
  host: string
  harness: string
  project: string
}

export interface Running extends Whose {
  state: string
  ageMs: number
  costUsd: number
  estimated: boolean
  subagents: number
  changedFiles: number
  budget: Record<string, { used: number; limit: number }>
  paused: boolean
  stopping: boolean
  asking: boolean
}

export interface Cap {
  cap: string
  spender: string
  spentUsd: number
  limitUsd: number
  estimated: boolean
}

export interface UsageWindow {
  host: string
  harness: string
  window: string
  usedPercent: number
  limitPercent: number | null
  resetsAt: string
  runsOutAt: string | null
  ageMs: number
}

export interface Night {
  since: string
  until: string
  running: boolean
  spentUsd: number
  limitUsd: number | null
  weekPercent: number
  limitWeekPercent: number | null
  estimated: boolean
  unpriced: boolean
}

export interface Present {
  prompts: Running[]
  caps: Cap[]
  windows: UsageWindow[]
  omitted: number
  timezone: string
  night: Night | null
}

export interface Now {
  titles: Record<string, string>
  /** Why the daemon gives no answer. The fields below are then missing. */
  away?: string
  daemon?: { mode: string; paused: boolean; pausedUntil: string | null; keepCaps: boolean; faults: string[] }
  present?: Present
  hostNames?: Record<string, string>
}

export interface Need extends Whose {
  kind: string
  text: string
  advice: string
  commands: string[]
  decisions: Decision[]
}

export interface Sums {
  workedMs: number
  waitedMs: number
  costUsd: number
  weekPercent: number | null
  changedFiles: number | null
  estimated: boolean
  unpriced: boolean
  incomplete: boolean
}

export interface Line extends Whose, Sums {
  startedAt: string
  ending: string
  outcome: string
  stoppedBy: string
  failure: string
  denials: number
  resumes: number
  jobEnding: { check: string } | null
}

export interface Recap {
  needs: Need[]
  prompts: Line[]
  total: Sums & { since: string; until: string; prompts: number; finished: number; running: number }
  night: Night | null
  timezone: string
}

export interface Checkpoint {
  store: string
  id: string
}

export interface Timeline {
  line: Line
  needs: Need[]
  turns: TurnRecord[]
  decisions: Decision[]
  omitted: number
  timezone: string
  checkpoints: Checkpoint[]
}

export interface Spent {
  name: string
  /** This and `tokens` are as the report's tables print them. */
  cost: string
  tokens: string
  knownCostUsd: number
  turns: number
  modelCalls: number
  totalMs: number
  estimatedTurns: number
  incompleteTurns: number
  unpricedTurns: number
}

export interface Spending extends Record<'day' | 'project' | 'model' | 'harness', Spent[]> {
  first: string | null
  last: string
  total: Spent
}

export interface ChangedFile {
  keys: string[]
  path: string
  change: string
  movedFrom: string | null
  linesAdded: number | null
  linesDeleted: number | null
  ignored: boolean
  byGit: boolean
  unsure: boolean
  saved: boolean
  undone: boolean
}

export interface Plan {
  actions: { path: string; action: string; partly: boolean; forced: boolean }[]
  left: { path: string; why: string; text: string; detail: string }[]
  forceable: boolean
}

export interface Results {
  now: Now
  allow: { text: string; held_by: string[]; running: boolean }
  stop: { sessions: string[]; at_next_question: number }
  night_start: unknown
  night_spoilers: { detail: string; remedy: string }[]
  night_end: unknown
  summary: Recap
  prompt: Timeline
  spending: Spending
  changes: {
    root: string
    running: boolean
    changed: boolean
    undone: boolean
    files: ChangedFile[]
    warnings: string[]
  }
  patch: { hunks?: string; cut?: boolean; why?: string }
  preview: Plan & { preview: string }
  restore: Plan
}
