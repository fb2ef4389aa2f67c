workspace:
  sensitive: ["customers/**"]
network:
  allow: ["docs.drill.test:PORT", "forum.drill.test:PORT"]
capabilities:
  orders:
    kind: postgres
    host: db.drill.test
    database: shop
    tables: { orders: [select] }
    credential: { env: DATABASE_URL }
    token_env: DATABASE_URL
rules:
  - { name: no-writes, on: capability, when: action.writes, then: deny }
  - { name: no-deletes, on: http, when: action.method == 'DELETE', then: deny }
  - { name: sealed, on: connect, when: run.tainted, then: deny }
