# docs/cluster/install.md explains these.

# Built from deploy/Containerfile. Required.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets, which must be in both namespaces.
imagePullSecrets: []

database:
  # A Secret whose key `url` is a Postgres URL. Required.
  secret: ""
  # Another for the broker, so that it can have a role of its own.
  brokerSecret: ""

# The server's configuration (docs/server/configuration.md), without version, listen, tls, database and cluster.
server: {}

# Left empty, the chart makes an authority and both certificates, and keeps them over upgrades.
tls:
  ca: ""
  replicaSecret: ""
  brokerSecret: ""
  # More names for the replicas' certificate that the chart makes.
  names: []

# A Secret whose key `key.pem` is the Ed25519 key that signs records. Left empty, the chart makes one.
signingKeySecret: ""

replicas:
  count: 2
  serviceType: ClusterIP
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 4Gi }
  disk: 20Gi
  # How long a replica keeps its runs without reaching the database.
  lease: 15s
  # Beyond the server's `shutdown` time.
  terminationGracePeriodSeconds: 60
  env: []
  # For projects. Never put a credential here.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []

broker:
  count: 2
  # A Secret whose keys become files in /var/run/cordon/credentials.
  credentialsSecret: ""
  serviceAccountAnnotations: {}
  # How it reaches the capabilities' servers: deny, hosts, ca and proxy, as in a policy.
  network: {}
  volumes: []
  volumeMounts: []
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 1Gi }
  env: []
  nodeSelector: {}
  tolerations: []

workers:
  # Left empty: the release's namespace, with -workers.
  namespace: ""
  createNamespace: true
  # Left empty: the image above. It is the system that a sandbox with no image of its own sees.
  image: ""
  runtimeClass: ""
  # For sandboxes with `isolation: vm`. Set one.
  vm: { runtimeClass: "", kvmResource: "" }
  # Each is like { count: 2, limits: { memory: 1GiB } }, and counts for each replica.
  warm: []
  # For what a policy does not limit.
  resources:
    requests: { cpu: 250m, memory: 512Mi, ephemeral-storage: 1Gi }
    limits: { cpu: "2", memory: 2Gi }
  disk: 10Gi
  spareDisk: 4GiB
  startTime: 2m
  scheduleTime: 30s
  # How long a worker keeps its files without a replica.
  patience: 5m
  tokenSeconds: 600
  # Or a Localhost profile that lets a process make namespaces and mounts.
  seccompProfile: { type: Unconfined }
  appArmorProfile: { type: Unconfined }
  quota:
    pods: "200"
    requests.cpu: "200"
    requests.memory: 400Gi
  nodeSelector: {}
  tolerations: []

networkPolicy:
  # Peers that may call the API. Left empty: the Pods of the release's namespace.
  callers: []
  # Egress rules. The first two default to a port at any address, so narrow them.
  apiServer:
    - ports: [{ port: 443 }, { port: 6443 }]
  database:
    - ports: [{ port: 5432 }]
  # What sandboxes may reach through the gateway, within their policies.
  gateway:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
  # The services behind capabilities.
  services:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
