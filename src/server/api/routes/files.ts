import { z } from "@hono/zod-openapi";
import { invalid, SandboxError } from "../../../sdk/errors.ts";
import { boundedBody } from "../input.ts";
import { fileMode, word } from "../requests.ts";
import { type Route, route } from "../route.ts";

const path = word.describe("Inside the sandbox: absolute, or relative to the workspace.");

export const FILE_ROUTES: Route[] = [
  route({
    name: "writeFile",
    method: "put",
    path: "/sandboxes/{id}/files",
    summary: "Write a file",
    query: z.strictObject({ path, mode: fileMode.optional().describe("In octal.") }),
    upload: "The file's content.",
    json: async ({ driver, params, query, request, limits, acting }) =>
      driver.writeFile(params.id, query.path, boundedBody(request, limits.file), { mode: query.mode, ...acting }),
  }),
  route({
    name: "readFile",
    method: "get",
    path: "/sandboxes/{id}/files",
    summary: "Read a file",
    query: z.strictObject({ path }),
    async *bytes({ driver, params, query, acting }) {
      const content = await driver.readFile(params.id, query.path, acting);
      if (!content) throw new SandboxError("not_found", "path: There is no such file.", { field: "path" });
      yield* content;
    },
  }),
  route({
    name: "mkDir",
    method: "post",
    path: "/sandboxes/{id}/folders",
    summary: "Make a folder, and those above it",
    body: z.strictObject({ path }),
    json: ({ driver, params, body, acting }) => driver.mkDir(params.id, body.path, acting),
  }),
  route({
    name: "dial",
    method: "get",
    path: "/sandboxes/{id}/ports/{port}",
    summary: "Turn this connection into one to a port inside",
    async tunnel({ driver, params, acting }) {
      const port = /^\d{1,5}$/.test(params.port) ? Number(params.port) : 0;
      if (port < 1 || port > 65_535) throw invalid("port", "Expected a number from 1 to 65535.");
      return driver.dial(params.id, port, acting);
    },
  }),
];
