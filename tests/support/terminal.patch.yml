- insert:
    - id: terminals
      name: cordis:group
      group: true
      isolate:
        terminals: true
      config:
        - id: terminal-registry
          name: '@deepseek-ai/dsh-terminal'
        - id: terminal-bash
          name: '@deepseek-ai/dsh-terminal-bash'
        - id: terminal-tools
          name: '@deepseek-ai/dsh-tool-terminal'
