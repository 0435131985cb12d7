// What the route in src/web.js answers. sidecar/daemon/queries/ writes the results.

export interface Health {
  /** Why the daemon gives no answers. Empty while it does. */
  away: string
  denies: boolean
  observing: boolean
  paused: boolean
  pausedUntil?: number
  suspended: string[]
  faults: string[]
  /** The sessions of this dsh that have a step on hold, and their roots. */
  held: string[]
}

export type AdviceKind = 'empty' | 'retry' | 'tool' | 'model' | 'idle' | 'balanced'

export interface TurnRecord {
  session: string
  turn: number
  startedAt: string
  totalMs: number
  modelMs: number
  toolMs: number
  otherMs: number
  modelCalls: number
  toolCalls: number
  changedFiles: number | null
  retries: number
  errors: number
  slowest: string[]
  blocked: number
  gate: number
  suggestion: string
  adviceKind: AdviceKind
  reason: string
  firstChunkMs: number | null
  model: string
  models: { model: string; costUsd: number | null }[]
  tokens: { input: number; output: number; cacheRead: number; cacheWrite: number; total: number }
  costUsd: number | null
  parent: string | null
  project: string
  denials: Record<string, number>
  wouldDeny: Record<string, number>
  prompt: number
  unchecked: number
  gap: boolean
  imported: boolean
  fromLog: boolean
  harness: string
  root: string
  failure: string
  stoppedBy: string
  resumes: number
  continued: boolean
  estimated: boolean
  incomplete: boolean
  paused: boolean
  observed: boolean
}

export interface Decision {
  id: number
  at: number
  policy: string
  command: string
  status: string
  tool: string | null
  text: string
  figures: Record<string, string | number>
}

/** Like decisions, as the latest of them. */
export interface Run extends Decision {
  count: number
  /** The first few of their paths, or else of their tools. */
  about: string[]
  aboutMore: number
}

export interface Runs {
  decisions: Run[]
  omitted: number
}

export interface Totals {
  turns: number
  subagents: number
  tokens: number
  costUsd: number
  subagentCostUsd: number
  blocked: number
  /** This and the rest count turns. */
  stopped: number
  failed: number
  needsLook: number
  unpriced: number
  incomplete: number
  estimated: number
}

export interface Prompt {
  totals: Totals
  subagents: Runs
  /** The denials and stops, in any of its turns, that no grant has followed. */
  refusals: Runs
}

export interface Card extends Runs {
  record: TurnRecord | null
  /** Only on the last turn of a prompt. */
  prompt: Prompt | null
}

export type Row = TurnRecord & { time: string }

export interface Day {
  day: string
  totals: Totals
  turns: Row[]
}

export interface Page {
  days: Day[]
  before: [number, number] | null
  timezone: string
  /** The turns that have not ended, if they were asked for. Their `reason` is what they are doing. */
  running?: Row[]
}

export interface AdviceAnswer {
  kind: AdviceKind
  decision: 'accept' | 'reject'
  until: string
  session?: string
  turn?: number
  note?: string
}

export interface InForce {
  gate: { limit: number; source: string; samples: number; action: string }
  advice: AdviceAnswer[]
  /** The kinds of advice that would change a guard. */
  tightens: AdviceKind[]
  metering: boolean
  observing: boolean
  denies: boolean
  pause: { until: number | null; keepCaps: boolean; own: boolean } | null
  /** The hold or the retry that the session, or one of its subagents, is waiting on. */
  waits: (Decision & { session: string })[]
  /** What a grant gives at a spend cap. */
  grantUsd: number
  /** The spend caps that the session is at now. */
  reached: { cap: string; spentUsd: number; limitUsd: number }[]
  /** The numbers of the prompts in which the session, or one of its subagents, has a running turn. */
  runningPrompts: number[]
  /** It runs, or ran, under `sidecar exec`. */
  inJob: boolean
  settingsError: string
  /** The keys that an override has set. */
  overridden: string[]
  /** The daemon belongs to another login. */
  remote: boolean
}

export interface Results {
  card: Card
  ledger: Page
  in_force: InForce
  advise: unknown
  go_on: { heldBy: string[] }
  command: { text: string; failed?: boolean; confirm?: string }
  statusline: { running: boolean; costUsd: number; files: number }
  inherited: { events: number }
}
