import { describe, expect, it } from "vitest";
import { USERS, World } from "./world.ts";

describe.each(USERS)("the tools of $name", (user) => {
  it("have a place to work: a name, caches, sockets, shared memory, a compiler and tar", async () => {
    const world = new World(user, {
      "pool.py":
        "import multiprocessing as m\nif __name__ == '__main__':\n    with m.Pool(2) as p: print(sum(p.map(abs, [-1, -2])))\n",
      "main.c": '#include <stdio.h>\nint main(void) { puts("compiled"); }',
    });
    await world.host("tar -cf other.tar --owner=4321 --group=4321 main.c");
    const output = await world.inside(`whoami > /dev/null; id -gn > /dev/null; mkdir -p ~/.cache/tool; python3 pool.py
      cc main.c -o /tmp/main; /tmp/main; tar -xf other.tar -C "$(mktemp -d)"; getent hosts "$(hostname)" > /dev/null
      node -e 'const s = net.createServer((c) => c.end("socket")).listen("/tmp/s", () => net.connect("/tmp/s").on("data", (d) => { console.log(\`\${d}\`); s.close(); }))'
      python3 -c 'import os, pty; print(os.ttyname(pty.openpty()[1]))'; cat <(echo substituted) > /dev/stdout`);
    expect(output).toBe("3\ncompiled\nsocket\n/dev/pts/0\nsubstituted");
  });

  it("come along from under HOME, read-only, without their secrets or the rest of HOME", async () => {
    const node = "../.nvm/versions/node/v20.0.0";
    const world = new World(user, {
      "../tool/bin/greet": '#!/bin/sh\ncat "$(dirname "$0")/../lib/words"\n',
      "../tool/lib/words": "hello\n",
      "../.cargo/bin/cargo": "#!/bin/sh\necho cargo\n",
      "../.cargo/credentials.toml": "token = 'canary'",
      [`${node}/bin/managed`]: "#!/bin/sh\necho managed\n",
      [`${node}/etc/npmrc`]: "//registry.test/:_authToken=canary\n",
      "../.npmrc": "//registry.test/:_authToken=canary\n",
      "../Documents/diary": "canary",
    });
    await world.host("chmod -R go= ../tool");
    const env = {
      PATH: [...["../tool", "../.cargo", node].map((folder) => world.path(`${folder}/bin`)), world.env.PATH].join(":"),
    };
    const script =
      "greet; cargo; managed; grep -rl canary ~ || true; touch ~/tool/bin/new 2>/dev/null || echo read-only";
    expect(await world.inside(`echo memo > ~/.cargo/memo; ${script}`, [], { env })).toBe(
      "hello\ncargo\nmanaged\nread-only",
    );
    expect(await world.inside(`${script}; cat ~/.cargo/memo`, ["--continue"], { env })).toBe(
      "hello\ncargo\nmanaged\nread-only\nmemo",
    );
    expect(await world.host("grep -rl canary ~ | wc -l")).toBe("4");
  });

  it("hide a secret that was put beside them after the last run", async () => {
    const world = new World(user, { "../tool/bin/greet": "#!/bin/sh\n" });
    const env = { PATH: `${world.path("../tool/bin")}:${world.env.PATH}` };
    for (const _ of ["plans", "uses the stored plan"]) await world.inside("greet", [], { env });
    world.write({ "../tool/bin/.npmrc": "//registry.test/:_authToken=canary", "../tool/bin/notes": "canary" });
    expect(await world.inside("cd ~/tool/bin; grep -rl canary .", [], { env })).toBe("./notes");
  });

  it("include a virtualenv made on the host, which takes a new package", async () => {
    const world = await new World(user, {
      ".gitignore": ".venv\n",
      "wheel/tiny.py": "WORD = 'installed'\n",
      "wheel/tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
      "wheel/tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      "wheel/tiny-1.dist-info/RECORD": "",
    }).commitAll();
    await world.host("python3 -m venv .venv; cd wheel; python3 -m zipfile -c ../tiny-1-py3-none-any.whl *");
    const script = `. .venv/bin/activate; pip install -q --no-index tiny-1-py3-none-any.whl; echo tiny > requirements.txt; python -c 'import tiny; print(tiny.WORD)'`;
    expect(await world.inside(script)).toBe("installed");
    expect((await world.ok("apply")).stderr).toContain("reinstall");
  });
});
