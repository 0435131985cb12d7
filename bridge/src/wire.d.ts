// What the daemon sends. docs/protocol.md describes it.

export interface ToolFields {
  text?: string[]
  ignore?: string[]
  background?: string
  required?: string
}

export interface Settings {
  deadline_ms: number
  on_failure: string
  after_denials: number
  exempt: string[]
  followups: boolean
  tools: Record<string, ToolFields>
}

export interface Status {
  up: boolean
  mode?: string
  paused?: boolean
  paused_until?: number
  suspended?: string[]
  settings?: Settings
}

export interface Command {
  question: number
  command: string
  text?: string
  delay_ms?: number
  decisions?: number[]
}

export interface Reply {
  seq: number
  commands?: Command[]
  refused?: string
  withdrawn?: boolean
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
