// The parts of Claude Code's mod API that this mod uses.

export interface Usage {
  input_tokens: number
  output_tokens: number
  cache_read_input_tokens: number
  cache_creation_input_tokens: number
  ephemeral_1h_input_tokens?: number
  model?: string
  /** These two are in a transcript only. */
  type?: string
  cache_creation?: { ephemeral_1h_input_tokens?: number }
}

/** The attributes of the telemetry records `api_request` and `api_error`. */
export interface RequestRecord {
  'anthropic.provider': string
  query_source: string
  agent_id?: string
  model: string
  speed: string
  duration_ms: number
  input_tokens: number
  output_tokens: number
  cache_read_tokens: number
  cache_creation_tokens: number
  cache_creation_1h_tokens?: number
  cost_usd: number
  /** Set if the reply did not come whole. */
  request_status?: string
  error?: string
  status_code?: number
}

export interface RateLimit {
  kind: string
  percentUsed: number
  resetsAt: string
}

/** The calls that the mod makes besides the client's. `$` may be used only in the file that registers the hooks. */
export type Host = import('./client.js').Host & {
  /** Returns the label that the person chose, or what they typed. Rejects if there is no answer. */
  choose(question: string, labels: string[]): Promise<string>
  stopTask(id: string): Promise<unknown>
  submit(text: string): Promise<unknown>
  sessionId(): Promise<string>
  exists(path: string): Promise<boolean>
  cost(): Promise<{ usd: number; hasUnknownPrice?: boolean } | undefined>
  rateLimits(): Promise<RateLimit[]>
  baseUrl(): Promise<string | undefined>
  cwd(): Promise<string>
  checkSocket(): Promise<string | undefined>
  agents(): Promise<{ id: string; parentId?: string; cwd: string }[]>
}

// biome-ignore lint/suspicious/noExplicitAny: Claude Code writes its own types only into a running terminal's plugins
export type Untyped = any
export type Hook = ($: Untyped, event: Untyped, next: Untyped) => unknown
export type On = ((name: string, hook: Hook) => void) & ((name: string, matcher: object, hook: Hook) => void)
