// The parts of Claude Code's mod API that this mod uses.

export interface Usage {
  input_tokens: number
  output_tokens: number
  cache_read_input_tokens: number
  cache_creation_input_tokens: number
  ephemeral_1h_input_tokens?: number
  model?: string
}

/** The calls that the mod makes besides the client's. `$` may be used only in the file that registers the hooks. */
export type Host = import('./client.js').Host & {
  stopTask(id: string): Promise<unknown>
  submit(text: string): Promise<unknown>
  sessionId(): Promise<string>
  cwd(): Promise<string>
  agents(): Promise<{ id: string; parentId?: string; cwd: string }[]>
}

// biome-ignore lint/suspicious/noExplicitAny: Claude Code writes its own types only into a running terminal's plugins
export type Untyped = any
export type Hook = ($: Untyped, event: Untyped, next: Untyped) => unknown
export type On = ((name: string, hook: Hook) => void) & ((name: string, matcher: object, hook: Hook) => void)
