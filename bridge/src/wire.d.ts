// What the daemon sends. docs/extending.md describes it.

export interface ToolFields {
  text?: string[]
  ignore?: string[]
  shell?: Record<string, string>
  background?: string
  required?: string
  writer?: object
}

export interface Settings {
  deadline_ms: number
  on_failure: string
  after_denials: number
  exempt: string[]
  followups: boolean
  tools: Record<string, ToolFields>
  checkpoints: { enabled?: boolean }
  resume: { codes: string[]; never: string[]; wait_ms: number; give_up_after_ms: number } | null
}

export interface Status {
  up: boolean
  mode?: string
  paused?: boolean
  paused_until?: number
  suspended?: string[]
  settings?: Settings
  unpaused?: Partial<Settings>
  keep_caps?: boolean
  window?: number
}

export interface Command {
  question: number
  command: string
  text?: string
  delay_ms?: number
  decisions?: number[]
  show?: boolean
  remedy?: string
  paths?: string[]
  settings?: Partial<Settings> & { paused?: boolean }
}

export interface Order {
  order: string
  session: string
  turn: number
  text?: string
  decisions?: number[]
}

export interface Reply {
  seq: number
  commands?: Command[]
  refused?: string
  withdrawn?: boolean
  early?: boolean
  error?: string
}

export interface Answer {
  id: number
  result?: unknown
  error?: string
}

export interface Event {
  type: string
  session: string
  turn: number
  at: number
  mono: number
  [field: string]: unknown
}
