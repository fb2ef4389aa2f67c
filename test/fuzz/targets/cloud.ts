// The broker's reading of AWS and Kubernetes.
import { parseIni, splitCommand } from "../../../src/broker/providers/aws/profiles.ts";
import { canonicalQuery, parseParameters, uniqueParameters } from "../../../src/broker/providers/aws/query.ts";
import { parseCopySource } from "../../../src/broker/providers/aws/s3/address.ts";
import { parseBatchDelete, serialiseBatchDelete } from "../../../src/broker/providers/aws/s3/batch-delete.ts";
import { reframed } from "../../../src/broker/providers/aws/s3/chunked.ts";
import * as change from "../../../src/broker/providers/kubernetes/change.ts";
import { readKubeContext } from "../../../src/broker/providers/kubernetes/kubeconfig.ts";
import { parseRoute, pathOf } from "../../../src/broker/providers/kubernetes/route.ts";
import { Refusal } from "../../../src/broker/refusal.ts";
import { parseQuantity } from "../../../src/cluster/kube/quantity.ts";
import { CordonError } from "../../../src/core/errors.ts";
import type { Target } from "../engine/fuzz.ts";
import { collected, flowing, inFile, json } from "./support.ts";

const DEPLOYMENT = { resource: "deployments", namespace: "shop", name: "web" } as const;
const RESTART = { metadata: { annotations: { "kubectl.kubernetes.io/restartedAt": "2026-01-01T00:00:00Z" } } };

export const CLOUD: Record<string, Target> = {
  "an AWS query": {
    samples: ["Action=SendMessage&Body=a+b%20c%3D&Version=2012-11-05&Flag"],
    throws: [Refusal],
    text: (text) => uniqueParameters(parseParameters(text)),
    write: (parameters) => canonicalQuery([...parameters]),
  },
  "an S3 upload in chunks": {
    samples: ["3;chunk-signature=ab\r\nhel\r\n2\r\nlo\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n"],
    throws: [Refusal],
    chunks: (chunks) =>
      collected(
        reframed({ length: undefined, chunks: () => flowing(chunks) }, 5, {
          name: "x-amz-checksum-crc32",
          length: 8,
        }).chunks(),
      ),
    write: (body) => body,
  },
  "an S3 batch delete": {
    samples: [
      '<?xml version="1.0"?><Delete xmlns="a"><Object><Key>a&amp;b/&#99;</Key></Object> <Object><Key>d</Key></Object><Quiet>true</Quiet></Delete>',
    ],
    throws: [Refusal],
    text: parseBatchDelete,
    write: serialiseBatchDelete,
  },
  "an S3 copy's source": {
    samples: ["/bucket/a%20b/c.txt?versionId=v1", "bucket/a"],
    throws: [Refusal],
    text: parseCopySource,
    write: ({ header }) => header,
  },
  "AWS profiles": {
    samples: ['[profile "a"]\nregion = eu-west-1\ns3 =\n  style: path\n; b\n', "[default]\nkey=1"],
    text: parseIni,
  },
  "an AWS credential command": { samples: [`/bin/get --name 'a b' "c \\" d" e\\ f`], text: splitCommand },
  "a Kubernetes route": {
    samples: ["/apis/apps/v1/namespaces/shop/deployments/web/scale", "/api/v1/namespaces/shop/pods"],
    throws: [Refusal],
    text: parseRoute,
    write: pathOf,
  },
  "a Kubernetes merge patch": {
    samples: [
      json({ spec: { template: RESTART } }),
      json({ kind: "Deployment", metadata: { name: "web", resourceVersion: "7" }, spec: { replicas: 3 } }),
    ],
    throws: [Refusal, SyntaxError],
    text: (text) => change.changeOfMerge(JSON.parse(text), DEPLOYMENT),
    write: (found) => json(change.mergePatchOf(found)),
  },
  "a Kubernetes JSON patch or Scale": {
    samples: [
      json([
        { op: "test", path: "/metadata/resourceVersion", value: "7" },
        { op: "replace", path: "/spec/replicas", value: 3 },
      ]),
      json({ metadata: { resourceVersion: "7" }, spec: { replicas: 3 } }),
    ],
    throws: [Refusal, SyntaxError],
    text: (text) =>
      (text.startsWith("[") ? change.changeOfJsonPatch : change.changeOfScale)(JSON.parse(text), DEPLOYMENT),
  },
  "a Kubernetes quantity": { samples: ["1.5Gi", "250m", "1e3"], text: parseQuantity },
  "a kubeconfig": {
    samples: [
      `current-context: a
contexts: [{ name: a, context: { cluster: c, user: u } }]
clusters:
  - name: c
    cluster: &c { server: "https://kube.test:6443" }
users: [{ name: u, user: { <<: *c, token: t } }]
`,
    ],
    throws: [CordonError],
    bytes: (content) => readKubeContext(inFile("kubeconfig", content), undefined),
    cost: 8,
  },
};
