- insert:
    - id: continue-on-limit
      name: 'dsh-plugin-continue-on-limit'
      config:
        enabled: true
        continueText: '请继续'
        maxConsecutive: 5
        minIntervalMs: 250
