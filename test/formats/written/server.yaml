version: 1
listen: 127.0.0.1:0
urls: [https://cordon.test]
plain_http: true
isolation: container
capabilities:
  billing: { kind: http, url: "https://billing.test/v1", credential: { file: tokens.json, field: billing } }
images: { system: host }
projects: { app: { path: app, apply: true } }
mirrors: { npm_config_registry: "https://mirror.test/" }
tenants:
  web:
    capabilities: [billing]
    projects: [app]
    images: [system]
    ceiling: { network: { allow: [npm] } }
    self_approval: true
    quotas: { sandboxes: 5, snapshots: 5, requests: 64 }
    idle: 10m
    retention: forever
limits: { connections: 128, json: 1MiB, file: 16MiB, header_time: 10s, request_time: 5m }
shutdown: 5s
