// A TLS server on loopback, and a project that holds its client.
import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { startClient } from "./clients.mjs";
import { newProject } from "./support.mjs";

export const project = newProject("traffic");
export const [program, key, cert] = ["http.mjs", "../key.pem", "server.crt"].map((name) => join(project, name));
copyFileSync(join(import.meta.dirname, "programs/http.mjs"), program);
const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bench".split(" ");
const names = ["-addext", "subjectAltName=DNS:api.test,IP:127.0.0.1"];
execFileSync("openssl", [...request, ...names, "-keyout", key, "-out", cert], { stdio: "ignore" });

export const port = await startClient([process.execPath, program, "serve", key, cert], project).ask("");

/** The command line of a client of that URL. */
export const clientOf = (url) => ["node", program, "work", url];
