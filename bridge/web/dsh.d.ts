// The parts of dsh 0.2.1rc2's web client that the web half touches. dsh supplies these modules at run time.

interface DshClient {
  effect(setUp: () => () => unknown): void
  get(service: 'uiWorkspace'): { openSession(id: string): void }
  slots: {
    inject(slot: string, register: () => unknown): void
    // biome-ignore lint/suspicious/noExplicitAny: each slot has its own props
    register(entry: object, component: (props: any) => unknown): unknown
  }
  locale: {
    register(namespace: string, texts: Record<string, Record<string, string>>): () => void
    bind(namespace: string): (key: string, values?: Record<string, string | number>) => string
  }
}

/** What dsh gives every component in a session's slots. */
interface DshSlotProps {
  sessionId: string
  useSession<T>(select: (session: { running: boolean; blank: boolean }) => T): T
  useSessions<T>(select: (list: { byId: DshSessions }) => T): T
}

/** The two functions are given to a tab alone. */
interface DshLedgerProps extends DshSlotProps {
  openView?(view: string, focus: string): void
  completeViewRequest?(): void
}

type DshSessions = Record<string, { title?: string; parentId?: string; origin?: string } | undefined>

declare module '@deepseek-ai/dsh-client-ui-primitives' {
  import type { ComponentProps, FC } from 'react'

  export const Button: FC<ComponentProps<'button'> & { variant?: 'ghost' | 'outline'; size?: 'sm' }>
  export const Input: FC<ComponentProps<'input'>>
  export const SegmentedControl: FC<{
    id: string
    label: string
    value: string
    options: { value: string; label: string }[]
    onChange(value: string): void
  }>
}

declare module '*.css' {
  const text: string
  export default text
}
