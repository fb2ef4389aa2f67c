/** A page, a part of one of its blocks, and why the tests of the docs do not run that. */
export const NOT_RUN: [page: string, text: string, reason: string][] = [
  ["README.md", "npm ci", "It installs from the registry, as npm test does before it starts these tests."],
  ["CONTRIBUTING.md", "npm ci", "It installs from the registry, and starts these tests."],
  ["docs/architecture.md", "supervisor (Node", "A diagram."],
  ["docs/cluster.md", "any replica", "A diagram."],
  ["docs/capabilities/kubernetes.md", "Error from server", "test/e2e/capability-kubernetes.test.ts compares it."],
  ["docs/drill.md", "doctor --drill", "test/drill/doctor.test.ts runs it."],
  ["docs/cluster/install.md", "docker build", "It needs Docker, a registry and a cluster's nodes."],
  [
    "docs/isolation/images.md",
    "--image",
    "It needs Docker Hub and Docker. test/e2e/image.test.ts has a local registry.",
  ],
  ["docs/isolation/machine.md", "--machine", "It changes the machine. test/ci/machine.test.ts runs it on a folder."],
  ["docs/isolation/vm.md", "apt-get", "It installs packages with sudo. test/e2e/vm.test.ts runs uname in a VM."],
];
