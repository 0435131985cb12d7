import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { copyFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { projectOf } from '../src/project.js'

test('a project is the repository around a folder, and a workspace cannot claim another', (t) => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'project-')))
  t.after(() => rmSync(root, { recursive: true }))
  const at = (path) => join(root, path)
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.invalid']
  const git = (...args) => execFileSync('git', ['-C', at('shop'), ...identity, ...args], { stdio: 'ignore' })
  for (const folder of ['shop/src/.git', 'plain', 'copy', 'damaged']) mkdirSync(at(folder), { recursive: true })
  git('init')
  git('commit', '--allow-empty', '-m', 'Start')
  git('worktree', 'add', at('branch'))
  symlinkSync(at('shop/src'), at('link'))
  copyFileSync(at('branch/.git'), at('copy/.git'))
  writeFileSync(at('damaged/.git'), 'gitdir: \0')

  for (const folder of ['shop', 'shop/src', 'branch', 'link']) assert.equal(projectOf(at(folder)), at('shop'))
  for (const folder of ['plain', 'copy', 'damaged', 'missing']) assert.equal(projectOf(at(folder)), at(folder))
})
