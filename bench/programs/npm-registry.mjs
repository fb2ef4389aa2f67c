// Serves a folder of tarballs over HTTPS, which is all that `npm ci` asks of a registry. Prints its port.
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { basename, join } from "node:path";

const [folder, key, cert, ...addresses] = process.argv.slice(2);
const tarballs = new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));

function answer(request, response) {
  const tarball = tarballs.get(basename(request.url));
  response.writeHead(tarball ? 200 : 404, { "content-length": tarball?.length ?? 0 }).end(tarball);
}

let port = 0;
for (const address of addresses) {
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, answer);
  await once(server.listen(port, address), "listening");
  port = server.address().port;
}
console.log(port);
