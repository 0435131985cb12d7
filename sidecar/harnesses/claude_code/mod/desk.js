// `sidecar install` replaces this file. It names Claude Code's folder in the gateway's.
export const DESK = ''
