// The parts of Claude Code's mod API that this mod uses, and what the gateway answers.

export type Fields = Record<string, unknown>
export type WireEvent = Fields & { type: string; session: string; turn: number; at: number; mono: number }

export interface Command {
  command: string
  text?: string
  delay_ms?: number
  decisions?: number[]
  show?: boolean
}

export interface ToolFields {
  text?: string[]
  ignore?: string[]
  background?: string
}

export interface Settings {
  deadline_ms: number
  on_failure: string
  after_denials: number
  exempt: string[]
  tools: Record<string, ToolFields>
  resume?: { codes: string[]; never: string[]; wait_ms: number; give_up_after_ms: number } | null
}

export interface Reply {
  /** Why the daemon has not taken the request. */
  fault?: string
  /** The gateway sends the question on by itself, although it had no answer. */
  kept?: boolean
  commands?: Command[]
  /** It changes whenever the settings in the desk do. */
  stamp?: number
  line?: string
  orders?: { order: string; session: string; turn: number; text?: string; decisions?: number[] }[]
}

export interface Usage {
  input_tokens: number
  output_tokens: number
  cache_read_input_tokens: number
  cache_creation_input_tokens: number
  ephemeral_1h_input_tokens?: number
  model?: string
}

/** What the mod needs of Claude Code. Its `$` may be used only in the file that registers the hooks. */
export interface Host {
  post(socketPath: string, path: string, body: string, timeoutMs: number): Promise<{ status: number; text: string }>
  read(path: string): Promise<string>
  write(path: string, text: string): Promise<void>
  rename(from: string, to: string): Promise<void>
  list(path: string): Promise<unknown[]>
  run(argv: string[]): Promise<{ stdout: string }>
  log(text: string): void
  abort(turnId: string): Promise<void>
  stopTask(id: string): Promise<unknown>
  submit(text: string): Promise<unknown>
  sessionId(): Promise<string>
  root(): Promise<string>
  cwd(): Promise<string>
  surfaces(): Promise<unknown[]>
  agents(): Promise<{ id: string; parentId?: string; cwd: string }[]>
  job(): Promise<(string | undefined)[]>
}

// biome-ignore lint/suspicious/noExplicitAny: Claude Code writes its own types only into a running terminal's plugins
export type Untyped = any
export type Hook = ($: Untyped, event: Untyped, next: Untyped) => unknown
export type On = ((name: string, hook: Hook) => void) & ((name: string, matcher: object, hook: Hook) => void)
