// The types of the JavaScript client: what the gateway answers, and what a harness's plugin must provide.

import type { Recorded } from './checkpoints.js'

export type Fields = Record<string, unknown>
export type WireEvent = Fields & { type: string; session: string; turn: number; at: number; mono: number }

export interface Command {
  command: string
  text?: string
  delay_ms?: number
  decisions?: number[]
  show?: boolean
  remedy?: string
  clears_step?: boolean
}

export interface ToolFields {
  text?: string[]
  ignore?: string[]
  shell?: Record<string, string>
  background?: string
  writer?: object
}

export interface Settings {
  deadline_ms: number
  on_failure: string
  after_denials: number
  exempt: string[]
  tools: Record<string, ToolFields>
  checkpoints?: { enabled?: boolean } | null
  resume?: { codes: string[]; never: string[]; wait_ms: number; give_up_after_ms: number } | null
}

export interface Reply extends Recorded {
  /** The checkpoint is still being taken. */
  pending?: boolean
  /** The request was not taken, since its call needs a checkpoint first. */
  may_write?: boolean
  /** The gateway has the events, and the daemon may not. */
  handed_over?: boolean
  /** Why the daemon has not taken the request. */
  fault?: string
  /** The gateway sends the question on by itself, although it had no answer. */
  kept?: boolean
  commands?: Command[]
  /** It changes whenever the settings in the hook folder do. */
  stamp?: number
  line?: string
  text?: string
  orders?: { order: string; session: string; turn: number; text?: string; decisions?: number[] }[]
}

/** What the client needs of the harness that it runs in, which may offer no Node.js modules. */
export interface Host {
  post(socketPath: string, path: string, body: string, timeoutMs: number): Promise<{ status: number; text: string }>
  read(path: string): Promise<string>
  write(path: string, text: string): Promise<void>
  rename(from: string, to: string): Promise<void>
  list(path: string): Promise<{ name: string }[]>
  run(argv: string[], stdin?: string): Promise<{ stdout: string }>
  sleep(ms: number): Promise<unknown>
  /** The calling hook has been interrupted, in a harness that then fails the hook's requests. It never rejects. */
  isInterrupted?(): Promise<boolean>
  /** Shows a line to the person. */
  show(text: string): Promise<void>
  /** Puts a policy's question to the person, with the labels in `CHOICES`. It never rejects. */
  askPerson(question: string): Promise<import('./asker.js').Said>
  /** Nothing of the harness is drawn for a person: it runs one job, or under an SDK. */
  isHeadless(): Promise<boolean>
  /** Sets the status line, or clears it. */
  setStatus(text?: string): void
  abort(turnId: string): Promise<void>
  /** A session's workspace, or else that of the session that was heard of last. */
  root(session?: string): Promise<string>
  /** The harness's own folder, if a variable has moved it. */
  home?(): Promise<string | undefined>
  /** The values of `SIDECAR_JOB` and `SIDECAR_JOB_REPORT`. */
  job(): Promise<(string | undefined)[]>
}
