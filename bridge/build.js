// Bundles both halves of the plugin into the Python package, as the folder that `sidecar install` copies,
// and beside it the page of `sidecar ui`.
import { copyFile, writeFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import manifest from './package.json' with { type: 'json' }

const here = (/** @type {string} */ path) => fileURLToPath(new URL(path, import.meta.url))
const out = (/** @type {string} */ name) => here(`../sidecar/_bridge/${name}`)

await build({
  entryPoints: [here('src/index.js')],
  outfile: out('index.js'),
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'esm',
  // mqtt's dependencies are CommonJS and call `require` for Node's own modules.
  banner: { js: "import{createRequire as __require}from'node:module';const require=__require(import.meta.url);" },
})
await build({
  entryPoints: [here('web/index.js')],
  outfile: out('client.js'),
  bundle: true,
  minify: true,
  format: 'cjs',
  jsx: 'automatic',
  loader: { '.css': 'text' },
  // dsh's page loads a plugin as a factory, and lends it React and its own components through `require`.
  external: ['react', '@deepseek-ai/*'],
  banner: { js: `window.__ModuleLoader__.load({id:'${manifest.name}',factory(require){const module={};` },
  footer: { js: 'return module.exports}});' },
})
await build({
  entryPoints: [
    { in: here('page/index.jsx'), out: 'page' },
    ...['page.css', 'index.html', 'icon.svg'].map((name) => ({ in: here(`page/${name}`), out: name.split('.')[0] })),
  ],
  outdir: here('../sidecar/_page'),
  bundle: true,
  minify: true,
  format: 'esm',
  jsx: 'automatic',
  loader: { '.html': 'copy', '.svg': 'copy' },
})
await copyFile(here('../config/web.patch.yml'), out('web.patch.yml'))
await writeFile(
  out('package.json'),
  JSON.stringify({
    name: manifest.name,
    version: manifest.version,
    type: 'module',
    exports: { '.': './index.js', './client': './client.js' },
    dsh: { client: { platform: 'web', inject: ['@deepseek-ai/dsh-client-ui-conversation'] } },
  }),
)
