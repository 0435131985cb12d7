# 我的配置
- id: plugin-manager
  disabled: !!js '!ctx.get("profileContext")'
- id: change-budget
  config:
    maxFilesPerTurn: 20
    maxMutationsPerTurn: 40
    maxPayloadBytesPerTurn: 524288
