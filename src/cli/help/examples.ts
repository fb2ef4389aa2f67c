/** A line for a shell, and what it does. */
export type Example = [line: string, about: string];

/** By the words after `cordon`. */
export const EXAMPLES: Record<string, Example[]> = {
  "": [
    ["cordon run -- npm test", "run it in a sandbox; your files stay as they are"],
    ["cordon diff", "read what it changed"],
    ["cordon apply", "bring that home"],
    ["cordon help run", "options and examples, for any command"],
  ],
  run: [
    ["cordon run -- npm test", "no network, no secrets, staged writes"],
    ["cordon run --allow npm -- npm install", "with the npm registry"],
    ["cordon run claude", "a coding agent, with its key kept outside"],
    ["cordon run --publish 3000 -- npm run dev", "a server that your browser can reach"],
    ["cordon run --isolation vm -- make", "with a kernel of its own"],
    ["cordon run --continue", "a shell, where the latest run left off"],
  ],
  diff: [
    ["cordon diff", "the latest run's changes"],
    ["cordon diff --stat", "only the paths"],
    ["cordon diff job -- src", "one folder of the run called job"],
  ],
  apply: [
    ["cordon apply", "the latest run's files and commits"],
    ["cordon apply job -- src/app.js", "one file of the run called job"],
    ["cordon apply --conflicts", "also where you changed the same file"],
  ],
  undo: [["cordon undo", "put the project back as it was before the apply"]],
  why: [["cordon why", "each refusal of the latest run, and how to allow it"]],
  doctor: [
    ["cordon doctor", "what holds here, and how to get the rest"],
    ["cordon doctor --fix", "also prepare and boot a VM"],
    ["cordon doctor --drill", "try harmless probes against this project's policy"],
  ],
  ls: [
    ["cordon ls", "this project's runs"],
    ["cordon ls --all --since 2h", "every project's, of the last two hours"],
  ],
  report: [
    ["cordon report", "the latest run"],
    ["cordon report job --format markdown", "for a pull request"],
    ["cordon report --fail-on high", "as a check in CI"],
  ],
  ui: [
    ["cordon ui", "print a link to your runs"],
    ["cordon ui job --listen 7411", "to one run, on a fixed port"],
  ],
  log: [
    ["cordon log --type net", "the latest run's look-ups and connections"],
    ["cordon log job --follow --json", "each event, as it happens"],
  ],
  blame: [["cordon blame job src/app.js", "who wrote it, in the run called job"]],
  verify: [
    ["cordon verify", "the latest run's record"],
    ["cordon verify receipt.json --key signer.pub --patch changes.patch", "a receipt from another machine"],
  ],
  receipt: [["cordon receipt > receipt.json", "for the latest run"]],
  export: [
    ["cordon export --otlp http://localhost:4318", "to a receiver"],
    ["cordon export job --output trace.jsonl", "to a file"],
  ],
  rm: [
    ["cordon rm job", "unless it has unapplied changes"],
    ["cordon rm --force --records job", "with all that it left"],
  ],
  prune: [
    ["cordon prune", "free disk space, and lose no work"],
    ["cordon prune --images", "also unused images"],
  ],
  exec: [
    ["cordon exec job", "a shell in the live run called job"],
    ["cordon exec --grant billing/1 job -- ./check.sh", "with only that grant"],
  ],
  allow: [
    ["cordon allow cdn.example.com", "for this project's live run"],
    ["cordon allow job localhost:5432", "a port of this machine, for the run called job"],
  ],
  stop: [["cordon stop", "this project's live run"]],
  approvals: [["cordon approvals", "what waits, each with its id"]],
  approve: [
    ["cordon approve ID", "this time"],
    ["cordon approve ID --for run", "each time, until the run ends"],
  ],
  deny: [["cordon deny ID --for run", "now, and whenever the run asks again"]],
  grants: [["cordon grants job", "those of the run called job"]],
  revoke: [["cordon revoke job billing", "end the capability billing in the run called job"]],
  delegate: [[`cordon delegate job billing --bounds '{"methods": ["GET"]}' --expires 5m`, "only reads, for a while"]],
  init: [["cordon init", "then edit cordon.yaml, and run cordon trust"]],
  trust: [["cordon trust", "after you have read or edited cordon.yaml"]],
  policy: [
    ["cordon policy show", "what a run would get"],
    ["cordon policy reload", "after an edit, for the live run"],
  ],
  "policy show": [
    ["cordon policy show", "this project's"],
    ["cordon policy show --allow npm --json", "with what a preset opens"],
  ],
  "policy import": [["cordon policy import ~/.srt-settings.json > imported.yaml", "then read it"]],
  "policy schema": [["cordon policy schema > cordon.schema.json", "for an editor"]],
  "policy reload": [["cordon policy reload job", "for the live run called job"]],
  check: [
    ["cordon check", "only validate the policy"],
    ["cordon check api.example.com:443", "a connection"],
    ["cordon check POST https://api.example.com/v1/items", "a request"],
    ["cordon check -- git push --force", "a command"],
  ],
  learn: [["cordon learn > job.yaml", "then: cordon run --policy job.yaml"]],
  replay: [["cordon replay --policy job.yaml", "against the latest run"]],
  mcp: [
    ["cordon mcp --project ~/app", "the command to give an MCP client"],
    ["cordon mcp --server files", "one server alone"],
  ],
  "mcp tools": [["cordon mcp tools files", "those of the server called files"]],
  "mcp pins": [["cordon mcp pins", "each change, with its digest"]],
  "mcp accept": [
    ["cordon mcp accept files", "every change of that server"],
    ["cordon mcp accept files read_file", "one tool's"],
  ],
  hook: [["cordon hook claude --config", "what to put in the agent's settings"]],
  serve: [
    ["cordon serve", "on the loopback; prints a first token"],
    ["cordon serve --config server.yaml --check", "only check the configuration"],
  ],
  token: [
    ["cordon token create ci", "for the user ci"],
    ["cordon token list", "each with its id"],
  ],
  "token create": [
    ["cordon token create ci", "may run sandboxes, for 90 days"],
    ["cordon token create auditor --tenant web --role audit --expires 12h", "may only read"],
  ],
  "token list": [["cordon token list --config server.yaml", "that server's"]],
  "token revoke": [["cordon token revoke ID", "with an id from cordon token list"]],
  broker: [["cordon broker --config broker.yaml --check", "print what each tenant can have"]],
  worker: [["cordon worker --replica 10.0.0.7:7412", "as a Pod starts it; a replica writes that Pod's spec"]],
  completion: [
    ["source <(cordon completion bash)", "in ~/.bashrc"],
    ["source <(cordon completion zsh)", "in ~/.zshrc, after compinit"],
    ["cordon completion fish | source", "in ~/.config/fish/config.fish"],
  ],
  help: [["cordon help token create", "the same as: cordon token create --help"]],
};
