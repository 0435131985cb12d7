// The parts of dsh 0.2.1rc2 that the bridge touches. dsh ships no types for plugins outside its own tree.

export interface Context {
  // biome-ignore lint/suspicious/noExplicitAny: each event has its own arguments
  on(event: string, listener: (...args: any[]) => unknown, options?: { prepend: boolean }): void
  // biome-ignore lint/suspicious/noExplicitAny: each service has its own interface
  get(service: string): any
  inject(services: string[], apply: (ctx: Context) => void): void
  effect(setUp: () => () => unknown): void
}

export interface Session {
  id: string
  header: { cwd: string; origin?: string; parentSession?: string }
  append(type: 'user/message', message: Message, options: { surfaceOp: 'append' }): void
  append(type: 'command/run' | 'command/done' | 'llm/retry' | 'llm/retry-started', data: object): void
}

export interface Agent {
  id: string
  session: Session
  inbox: { nextTurn: unknown[]; nextStep: unknown[] }
  followup(message: Message): void
  steer(message: Message): void
}

export interface Message {
  id: string
  role: 'user'
  content: { type: 'text'; text: string }[]
  source: { kind: string; form?: string; summary?: string; plugin?: string; rpcId?: string; senderSessionId?: string }
}

export interface SessionEvent {
  type: string
  // biome-ignore lint/suspicious/noExplicitAny: each type has its own data
  data: any
}

export interface Execution {
  callId: string
  name: string
  arguments: unknown
  agent?: Agent
  signal?: AbortSignal
  parent?: unknown
}

export interface ToolResult {
  isError: boolean
  content: { type: string; text?: string }[]
  value?: { kind?: string; exitCode?: number | null }
}

export interface StreamOptions {
  sessionId?: string
  provider?: string
  model: string
  purpose?: string
  messages?: { content: unknown }[]
  system?: unknown
  tools?: unknown
  signal?: AbortSignal
}

export interface Chunk {
  type: string
  text?: string
  argumentsDelta?: string
  blockType?: string
  usage?: { inputTokens: number; outputTokens: number; cacheReadTokens?: number; cacheWriteTokens?: number }
  reason?: { kind: string; failure?: { message: string; code: string } }
}

/** What `agent/request-error` is told. */
export interface FailedRequest {
  agent: Agent
  turn: number
  step: number
  provider: string
  failure: { message: string; code?: string; status?: number; providerRetryAfterMs?: number }
  signal: AbortSignal
}

/** What `agent/pre-step` returns: whether a step runs, and the messages that it adds. */
export interface StepPlan {
  kind: string
  messages?: Message[]
}
