- insert:
    - id: cancel
      name: ./cancel.mjs
