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
  tokens: { input: number; output: number; cacheRead: number; cacheWrite: number; total: number }
  costUsd: number | null
  parent: string | null
  project: string
  denials: Record<string, number>
  unchecked: number
  gap: boolean
  imported: boolean
}

export interface Decision {
  policy: string
  command: string
  status: string
  tool: string | null
  text: string
  count: number
}

export interface Card {
  record: TurnRecord | null
  decisions: Decision[]
  omitted: number
}

export type Row = TurnRecord & { time: string }

export interface Page {
  days: { day: string; turns: Row[] }[]
  before: [number, number] | null
  timezone: string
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
  metering: boolean
}

export interface Results {
  card: Card
  ledger: Page
  in_force: InForce
  advise: unknown
}
