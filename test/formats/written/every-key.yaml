# No preset: what one opens depends on the machine, and on the release.
$schema: ./policy.schema.json
version: 1
profile: coding
isolation: vm
vm: { monitor: qemu, emulation: accept, kernel: data/vmlinuz, modules: data }
image: host
env: { NODE_ENV: test, WORKERS: 2, VERBOSE: true }
pass_env: [CI]
mounts: [data]
limits: { time: 20m, memory: 4GiB, cpus: 1.5, processes: 512, disk: 10GiB }
workspace: { hide: [customer-data/], show: [.env.example], protect: ["deploy/**"], sensitive: ["*.csv"] }
network:
  allow:
    - "*.example.com"
    - localhost:5432
    - { host: api.test, port: 8443, methods: [GET, DELETE], paths: ["/v1/**"] }
  deny: [metrics.example.com, { host: old.example.com, port: 80 }]
  unlisted: ask
  hosts: { api.test: 127.0.0.1 }
  publish: [3000, "8080:80"]
  ca: ca.pem
  proxy: { url: "http://proxy.test:3128", except: ["*.internal.test"] }
  max_sent: { per_host: 10MiB, per_run: 1GiB }
capabilities:
  billing:
    kind: http
    url: https://billing.test/v1
    methods: [GET, POST]
    paths: ["/invoices/**"]
    credential: { file: tokens.json, field: billing }
    auth: { header: x-api-key }
    token_env: BILLING_TOKEN
    require_token: true
    expires: 15m
    uses: 20
  source:
    kind: git
    url: https://git.test/team/app.git
    can: [fetch, push, delete, tags]
    branches: ["agent/*"]
    username: bot
    credential: { command: [print-token, git] }
  forge:
    kind: github
    repo: team/app
    url: https://forge.test
    api_url: https://forge.test/api/v3
    can: [read, push, pull-request, issues, comment]
    branches: ["agent/**"]
    username: bot
    credential: { env: FORGE_TOKEN }
  staging:
    kind: kubernetes
    namespace: staging
    deployments: [web]
    can: [get, logs, restart, scale]
    max_replicas: 3
    server: https://cluster.test:6443
    ca: ~/ca.pem
    credential: { env: CLUSTER_TOKEN }
  orders:
    kind: postgres
    host: db.test
    port: 5433
    database: shop
    schema: sales
    tables: { orders: [select, update] }
    functions: [total]
    catalog: true
    max_rows_changed: 10
    max_connections: 4
    credential: { env: ORDERS_URL }
  reports:
    kind: aws
    service: s3
    region: eu-west-1
    url: https://storage.test
    bucket: reports
    prefix: daily/
    can: [read, write]
    credential: { env: AWS_ACCESS_KEY_ID }
  queue: { kind: aws, service: sqs, region: eu-west-1, actions: [SendMessage], credential: { env: AWS_ACCESS_KEY_ID } }
  functions:
    kind: aws
    service: lambda
    region: eu-west-1
    routes: ["GET /2015-03-31/functions/*"]
    credential: { env: AWS_ACCESS_KEY_ID }
  assistant:
    kind: model
    api: anthropic
    url: https://models.test
    models: ["small-*"]
    max_tokens: 100000
    server_tools: [web_search]
    extra_fields: [hint]
    headers: { x-account: team }
    auth: bearer
    credential: { env: MODEL_KEY }
mcp:
  files:
    command: [sh, -c, "exit 0"]
    tools: ["read_*"]
    resources: false
    prompts: false
    sampling: true
    timeout: 30s
    env: { LEVEL: debug }
    pass_env: [LANG]
    network: { allow: [search.test, { host: docs.test, port: 443, methods: [GET], paths: ["/**"] }] }
    capabilities: [orders]
    project: original
  tracker:
    { url: "https://tracker.test/mcp", tools: ["*"], credential: { env: TRACKER_TOKEN }, auth: bearer, expires: 1h }
rules:
  - name: confirm-deletes
    on: http
    when: action.method == 'DELETE'
    then: ask
    reason: A delete cannot be taken back.
    examples: { match: ["DELETE https://api.test:8443/v1/items/7"], pass: ["GET https://api.test:8443/v1/items/7"] }
approvals: { timeout: 2m, webhook: "https://chat.test/asks" }
observe: { sensor: seccomp, prompts: true, models: [llm.example.com], on_high_finding: revoke }
