// Rewrites a shell command so that the daemon reads the same writes from it, and what is private is left out.
// It is the twin of sidecar/protocol/shell_text.py, which explains it. dsh's plugin uses it too.

const MAX_TOKENS = 50_000
const MAX_DEPTH = 32

const list = (/** @type {string} */ names) => names.split(' ')
const PATH_TAKERS = list('cd cp dd install ln mkdir mv popd pushd rm shred sort tee touch truncate unlink')
/** Programs that run another, each with its options that take a value. */
const WRAPPERS = new Map([
  ...list('builtin command nohup setsid').map((name) => /** @type {const} */ ([name, ''])),
  ...Object.entries({
    doas: 'u',
    env: 'u',
    exec: 'a',
    nice: 'n',
    stdbuf: 'ioe',
    sudo: 'ugp',
    time: 'f',
    timeout: 'ks',
  }),
])
const SHELLS = list('bash dash sh zsh')
const KEYWORDS = list('! do done elif else esac fi function if then until while { }')
const HEADS = list('case for select')
const NAMED = list(': break cat continue echo exit export git ls perl printf sed set sleep true')
const KNOWN = new Set([...PATH_TAKERS, ...SHELLS, ...HEADS, ...NAMED])

const anyOf = (/** @type {RegExp[]} */ ...parts) => new RegExp(parts.map(({ source }) => source).join('|'), 'sy')
const TOKEN = anyOf(
  /(?<gap>[ \t]+|\\\n)|(?<comment>#[^\n]*)|(?<arithmetic>\(\((?:[^()]|\([^()]{0,256}\)){0,256}\)\))/,
  /(?:[0-9]{1,9}|\{\w{1,64}\})?(?<redirect><<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\()|&>>?)(?:[ \t]|\\\n)*/,
  /(?<operator>;;&|;;|;&|&&|\|\||\|&|[\n;&|()])/,
)
const UNKNOWN =
  /(?<unknown>\$\(\((?:[^()]|\([^()]{0,256}\)){0,256}\)\)|\$\{[^}]*\}?|`[^`\\]*(?:\\.[^`\\]*)*`?|\$[A-Za-z_]\w*|\$[0-9@*#?$!-])/
const PIECE = anyOf(
  UNKNOWN,
  /(?<script>[$<>]\()|\$'(?<ansi>[^'\\]*(?:\\.[^'\\]*)*)'?|'(?<single>[^']*)'?|(?<quote>")/,
  /\\(?<escaped>.?)|(?<bare>[^ \t\n;&|()<>'"\\$`]+|\$)/,
)
const QUOTED_PIECE = anyOf(UNKNOWN, /(?<script>\$\()|(?<quote>")|\\(?<escaped>[\n"\\$`])|(?<bare>[^"\\$`]+|.)/)
const MAY_HOLD_CONTENT = /<<|\n|echo|printf|sed|perl|python|node|ruby/
const GROUP_OUTPUT = /(?:[})]|done|fi|esac)[ \t]*(?:>|\|(?!\|))/
const ASSIGNMENT = /^[A-Za-z_]\w*(?:\[[^\]\n]{0,256}\])?\+?=/
const VARIABLE = /^\$\w+$/
const OPTION = /^-[A-Za-z0-9]{1,2}$|^--[a-z-]{0,24}(?:=|$)/
const SHELL_OPTION = /^(?:-[a-z]{1,6}|--[a-z]{1,12})$/
const INTERPRETER = /^(?:python|node|ruby)[0-9.]*$/
const EDITOR_OPTION = /^(?:-[nrEsuzpalw07]*(?:[ef]|i(?:[A-Za-z~]|\.\w{1,8})?)?|--[a-z-]+(?:=\.\w{1,8})?)$/
const SCRIPT_OPTION = { sed: /^(?:-[nrEsuz]*[ef]|--expression=?|--file=?)/, perl: /^-[pnalw07]*[eE]/ }
const IN_PLACE = /^(?:-[nrEsuzpalw07]*i|--in-place)/
const SUFFIX = /^(?:\.\w{1,8})?$/
const MAYBE_SUFFIX = /^[\w.~-]*$/
const PLAIN_PATH = /^(?![sy][^\w.]|[sy]\.[^.]*\.[^.]*\.|\d+[aicsy]|\/[^/]*\/[aic])[\w./@+-]+$/
const SIZE_LINE = /^#(\d{1,10}) bytes %[0-9a-f]+\n$/
const POWERSHELL_STRING = /@'.*?(?:\n'@|$)|@".*?(?:\n"@|$)|'[^']*'?|"[^"`]*(?:`.[^"`]*)*"?/gs
const EXPANSION = '$\x7b_}'

/**
 * Returns the command with a digest in place of each here-document, inline script and text that goes to a file.
 * @param {string} command
 * @param {string} syntax
 * @param {(text: string) => number} digest
 */
export function withoutContent(command, syntax, digest) {
  const mark = (/** @type {string} */ text) => `%${(digest(text) % 2 ** 32).toString(16)}`
  if (syntax === 'other')
    return command.replace(POWERSHELL_STRING, (text) => (text.includes('\n') ? `'${mark(text)}'` : text))
  return MAY_HOLD_CONTENT.test(command) ? new Rewriter(command, mark, false).rewrite() : command
}

/**
 * Returns an event as it may be saved. Of a command it keeps the structure, and the paths of its writes.
 * A call that does not say which of its arguments are commands keeps no text.
 * @param {Record<string, any>} call
 */
export function forDisk({ text: given, found: _found, salt: _salt, ...saved }) {
  if (!saved.shell || !given) return saved
  /** @type {Map<string, number>} */
  const numbers = new Map()
  const mark = (/** @type {string} */ text) => {
    if (!numbers.has(text)) numbers.set(text, numbers.size)
    return `%${saved.digest.toString(16)}${numbers.get(text)?.toString(16)}`
  }
  const text = { ...given }
  for (const [name, syntax] of Object.entries(saved.shell)) {
    if (typeof text[name] !== 'string') continue
    text[name] = syntax === 'other' ? '_' : new Rewriter(text[name], mark, true, syntax === 'typed').rewrite()
  }
  return { ...saved, text, shell: {} }
}

class LimitError extends Error {}

class Word {
  raw = ''
  value = ''
  inner = ''
  literal = true
  shown = ''

  get name() {
    return this.literal ? this.value.slice(this.value.lastIndexOf('/') + 1) : ''
  }

  toString() {
    return this.shown
  }
}

/** Splits a script into words and operators, and decides what stands for each word. */
class Rewriter {
  at = 0
  tokens = 0
  depth = 0
  whole = 0
  /** @type {[Word, boolean][]} */
  heredocs = []

  /**
   * @param {string} text
   * @param {(text: string) => string} mark
   * @param {boolean} saving
   */
  constructor(text, mark, saving, typed = false) {
    this.text = text
    this.mark = mark
    this.saving = saving
    this.typed = typed
    this.groupHasOutput = GROUP_OUTPUT.test(text)
  }

  /** Past a limit, it returns the statements before it. */
  rewrite() {
    /** @type {(string | Word)[]} */
    const out = []
    try {
      this.#script(out, false)
    } catch (error) {
      if (!(error instanceof LimitError)) throw error
      out.length = this.whole
    }
    return out.join('')
  }

  #count() {
    if (++this.tokens > MAX_TOKENS || this.depth > MAX_DEPTH) throw new LimitError()
  }

  /** Passes over a match here. Returns its text, and the name and text of its group. @param {RegExp} pattern */
  #take(pattern) {
    pattern.lastIndex = this.at
    const found = pattern.exec(this.text)
    const group = Object.entries(found?.groups ?? {}).find(([, part]) => part !== undefined)
    if (!found || !group) return undefined
    this.at = pattern.lastIndex
    return { text: found[0], kind: group[0], part: group[1] }
  }

  /**
   * @param {(string | Word)[]} out
   * @param {boolean} nested
   */
  #script(out, nested) {
    /** @type {Word[]} */
    const words = []
    /** @type {Word[]} */
    const outputs = []
    let [brackets, testing] = [0, false]
    while (this.at < this.text.length) {
      this.#count()
      const token = this.#take(TOKEN)
      if (!token) {
        const word = this.#word()
        out.push(word)
        if (word.raw === '[[' || word.raw === ']]') {
          testing = word.raw === '[['
          this.#keep(word)
        } else if (!testing) words.push(word)
        continue
      }
      const { text, kind, part } = token
      if (kind === 'operator') {
        this.#command(words.splice(0), outputs.splice(0), text === '|' || text === '|&')
        brackets += Number(text === '(') - Number(text === ')')
        if (nested && brackets < 0) return
      }
      out.push(kind === 'comment' ? '' : kind === 'arithmetic' && this.saving ? '((_))' : text)
      if (kind === 'redirect') {
        const target = this.#word()
        out.push(target)
        if (!testing && this.#redirect(part, target)) outputs.push(target)
      } else if (text === '\n') for (const heredoc of this.heredocs.splice(0)) out.push(this.#body(...heredoc))
      if ((text === '\n' || text === ';') && !(nested || brackets || this.heredocs.length)) this.whole = out.length
    }
    this.#command(words, outputs, false)
  }

  #word() {
    const word = new Word()
    let quoted = false
    for (let piece = this.#take(PIECE); piece; piece = this.#take(quoted ? QUOTED_PIECE : PIECE)) {
      this.#count()
      let { text, kind, part } = piece
      if (kind === 'quote') quoted = !quoted
      else if (kind === 'script') {
        const script = this.#substitution()
        word.inner += `"$( ${script})"`
        word.literal = false
        text += `${script})`
      } else if (kind === 'unknown') {
        word.literal = false
        if (this.saving) text = EXPANSION
      } else if (kind === 'ansi' && text.includes('\\')) {
        word.literal = false
        word.value += part.replaceAll('\\n', '\n')
        if (this.saving) text = '"$_"'
      } else if (text !== '\\\n') word.value += part
      word.raw += text
    }
    word.shown = this.saving && word.raw ? `_${word.inner}` : word.raw
    if (word.value.includes('\n')) this.#hide(word)
    return word
  }

  #substitution() {
    /** @type {(string | Word)[]} */
    const out = []
    this.depth += 1
    this.#script(out, true)
    this.depth -= 1
    return out.join('')
  }

  /** Lets a word, or that text in its place, into a file. @param {Word} word */
  #keep(word, text = word.raw) {
    if (this.saving) word.shown = text
  }

  /** Keeps a word off the bus. @param {Word} word */
  #hide(word) {
    if (!this.saving && !VARIABLE.test(word.raw)) word.shown = this.mark(word.raw) + word.inner
  }

  /**
   * Handles a redirect's target, and says whether it is an output.
   * @param {string} op
   * @param {Word} target
   */
  #redirect(op, target) {
    if (op === '<<' || op === '<<-') {
      if (target.value.length > 256) throw new LimitError()
      this.heredocs.push([target, op === '<<-'])
      this.#keep(target, 'EOF')
    } else if (op === '<<<') this.#hide(target)
    return op[0] !== '<'
  }

  /**
   * Passes over a here-document, and returns a line with its size and digest, and its last line.
   * @param {Word} delimiter
   * @param {boolean} tabs
   */
  #body({ raw, value }, tabs) {
    const joined = raw === value ? String.raw`(?<![^\\]\\\n)` : ''
    const escaped = value.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
    const pattern = new RegExp(`(?<=\n)${joined}${tabs ? '\t*' : ''}${escaped}(?:\n|$)`, 'g')
    pattern.lastIndex = this.at
    const last = pattern.exec(this.text)
    const body = this.text.slice(this.at, last?.index)
    this.at = last ? pattern.lastIndex : this.text.length
    const line = this.saving && SIZE_LINE.exec(body)
    const size = line
      ? Number(line[1])
      : new TextEncoder().encode(tabs ? body.replace(/(^|\n)\t+/g, '$1') : body).length
    return `#${size} bytes ${this.mark(body)}\n${this.saving ? 'EOF' : value}\n`
  }

  /**
   * @param {Word[]} words
   * @param {Word[]} outputs
   * @param {boolean} piped
   */
  #command(words, outputs, piped) {
    const [program = new Word(), ...args] = this.#afterPrefixes(words)
    const { name } = program
    this.#keep(program, KNOWN.has(name) ? name : this.mark(program.raw) + program.inner)
    for (const target of outputs) target.shown = this.typed && !KNOWN.has(name) ? this.mark(target.raw) : target.raw
    if (PATH_TAKERS.includes(name) || (name === 'git' && ['mv', 'rm'].includes(args[0]?.value))) {
      for (const word of args) word.shown = word.raw
    } else if (name === 'sed' || name === 'perl') this.#editor(name, args)
    else if (SHELLS.includes(name)) this.#shell(args)
    else if (name === 'echo' || name === 'printf') {
      const toFile = outputs.some(({ value }) => !['1', '2', '/dev/null'].includes(value))
      if (!args.length || this.saving || !(piped || toFile || this.groupHasOutput)) return
      const whole = this.mark(args.map(({ raw }) => raw).join(' '))
      for (const [index, word] of args.entries()) word.shown = (index ? '' : whole) + word.inner
    } else this.#other(name, [program, ...args])
  }

  /** Handles keywords, assignments and wrappers. Returns the program and its arguments. @param {Word[]} words */
  #afterPrefixes(words) {
    let [wrapper, isValue] = ['', false]
    for (const [index, word] of words.entries()) {
      const [assignment, option] = [ASSIGNMENT.exec(word.raw), OPTION.exec(word.value)]
      if (isValue) isValue = false
      else if (words[index - 1]?.raw === 'function') this.#keep(word, this.mark(word.raw))
      else if (KEYWORDS.includes(word.raw)) this.#keep(word)
      else if (assignment) {
        this.#keep(word, `_=${word.inner}`)
        if (word.value.includes('\n') && !this.saving) word.shown = assignment[0] + word.shown
      } else if (WRAPPERS.has(word.name)) {
        wrapper = word.name
        this.#keep(word, wrapper)
      } else if (wrapper && option) {
        this.#keep(word, option[0].replace('=', '=_'))
        isValue = word.value.length === 2 && Boolean(WRAPPERS.get(wrapper)?.includes(word.value[1]))
      } else if (wrapper === 'timeout') wrapper = ''
      else return words.slice(index)
    }
    return []
  }

  /**
   * @param {string} name
   * @param {Word[]} words
   */
  #other(name, words) {
    let interpreted = false
    for (const [index, word] of words.slice(1).entries()) {
      const before = words[index]
      interpreted ||= INTERPRETER.test(before.name)
      if ((HEADS.includes(name) && ['in', 'do'].includes(word.raw)) || (name === 'cat' && word.raw === '-'))
        this.#keep(word)
      else if (interpreted && ['-c', '-e', '-p', '--eval'].includes(before.value)) this.#hide(word)
    }
  }

  /** Rewrites the script of `bash -c`. @param {Word[]} args */
  #shell(args) {
    let [inline, isValue] = [false, false]
    for (const word of args) {
      if (SHELL_OPTION.test(word.value)) {
        this.#keep(word)
        inline ||= word.value[1] !== '-' && word.value.includes('c')
        isValue = word.value.endsWith('o')
      } else if (isValue) isValue = false
      else {
        if (!inline || !word.literal) return
        const inner = new Rewriter(word.value, this.mark, this.saving)
        inner.tokens = this.tokens
        inner.depth = this.depth + 1
        const script = inner.rewrite()
        this.tokens = inner.tokens
        word.shown = script === word.value ? word.raw : `'${script.replaceAll("'", "'\\''")}'`
        return
      }
    }
  }

  /**
   * Takes out the scripts of `sed` or `perl`, and keeps the files that they edit in place.
   * @param {'sed' | 'perl'} name
   * @param {Word[]} args
   */
  #editor(name, args) {
    const givesScript = SCRIPT_OPTION[name]
    const inPlace = args.some(({ value }) => IN_PLACE.test(value))
    let scriptDue = !args.some(({ value }) => givesScript.test(value))
    let [isScript, doubted] = [false, false]
    for (const [index, word] of args.entries()) {
      const attached = givesScript.exec(word.value)?.[0]
      if (isScript) {
        this.#hide(word)
        isScript = false
      } else if (EDITOR_OPTION.test(word.value)) {
        this.#keep(word, word.value + word.inner)
        isScript = attached === word.value
      } else if (attached) word.shown = attached + this.mark(word.raw) + word.inner
      else if (word.value.startsWith('-')) this.#keep(word, word.inner)
      else if (!inPlace) continue
      else if (VARIABLE.test(word.raw) || word.raw === EXPANSION) {
        this.#keep(word)
        scriptDue = false
      } else if (word.literal && SUFFIX.test(word.value)) this.#keep(word)
      else if (scriptDue) {
        doubted = MAYBE_SUFFIX.test(word.value) && index + 2 < args.length
        scriptDue = false
        if (doubted) continue
        this.#hide(word)
        this.#keep(word, `%${word.inner}`)
      } else {
        const isPath = PLAIN_PATH.test(word.value) && !doubted
        this.#keep(word, !word.literal ? EXPANSION + word.inner : isPath ? word.raw : this.#unsure(word))
        doubted = false
      }
    }
  }

  /** Returns a name that counts as one file, unless the word is a pattern or an absolute path. @param {Word} word */
  #unsure({ raw }) {
    return /^[/~]|[*?[{]/.test(raw) ? EXPANSION : this.mark(raw)
  }
}
