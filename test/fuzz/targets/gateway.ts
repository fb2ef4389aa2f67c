import assert from "node:assert/strict";
import dnsPacket from "dns-packet";
import { canonicalHost } from "../../../src/core/host.ts";
import { pathReadings } from "../../../src/core/http-path.ts";
import { classifyAddress } from "../../../src/gateway/addresses.ts";
import { HelloReader } from "../../../src/gateway/client-hello.ts";
import { dnsReply, readQuestion } from "../../../src/gateway/dns.ts";
import { ByteSource } from "../../../src/gateway/http/byte-source.ts";
import { readBody, readHead } from "../../../src/gateway/http/http1-stream.ts";
import * as http1 from "../../../src/gateway/http/http1-syntax.ts";
import { Malformed } from "../../../src/gateway/http/message.ts";
import { extension, hello, records, vector } from "../../gateway/hellos.ts";
import type { Target } from "../engine/fuzz.ts";
import { collected, joined, peerSending } from "./support.ts";

const short = (part: Buffer, most: number) => part.subarray(0, most);

function chunked(content: Buffer) {
  return content.length > 0 ? joined(`${content.length.toString(16)}\r\n`, content, "\r\n") : "";
}

function httpMessage(parse, format, framingOf): Omit<Target, "samples"> {
  return {
    throws: [Malformed],
    async chunks(chunks) {
      const source = new ByteSource(peerSending(chunks));
      const head = parse(await readHead(source));
      const framing = framingOf(head, "GET");
      const body = readBody(source, framing, () => {});
      return { head, framing, content: body ? await collected(body.chunks) : joined(), trailers: body?.trailers };
    },
    write: ({ head, framing, content, trailers }) =>
      joined(
        format(head),
        framing === "chunked" ? joined(chunked(content), http1.formatFields("0", trailers)) : content,
      ),
    // A head is written with a space after each colon, so one of the largest size could grow past it.
    largest: 60_000,
  };
}

export const GATEWAY: Record<string, Target> = {
  "a DNS query": {
    samples: (["A", "AAAA"] as const).map((type) =>
      dnsPacket.encode({ type: "query", id: 7, questions: [{ type, name: "api.Example.test" }] }),
    ),
    bytes(packet) {
      const question = readQuestion(packet);
      if (typeof question === "number") dnsReply(packet, question);
      if (typeof question !== "object" || !question.host) return undefined;
      const { questions } = dnsPacket.decode(dnsReply(packet, 0, question, "198.18.0.2"));
      assert.equal(questions[0].name.toLowerCase(), question.host);
      return question;
    },
  },
  "a ClientHello": {
    samples: [16_384, 20].map((size) => (vary) => {
      const name = vector(2, Buffer.of(0), vector(2, short(vary("a.test"), 9000)));
      const protocols = vector(2, vector(1, short(vary("h2"), 255)));
      return records(
        vary(hello(extension(0, short(vary(name), 20_000)), extension(16, short(vary(protocols), 9000)))),
        size,
      );
    }),
    chunks(chunks) {
      const reader = new HelloReader();
      const opening = chunks.reduce((found, chunk) => found ?? reader.push(chunk), undefined);
      assert.notEqual(opening?.problem, "it cannot be read");
      return { opening };
    },
    refuses: ({ opening }) => opening?.kind !== "hello",
  },
  "an HTTP/1 request": {
    ...httpMessage(http1.parseRequestHead, http1.formatRequestHead, http1.requestFraming),
    samples: [
      "GET /a?b=c HTTP/1.1\r\nHost: a.test\r\nAccept: */*\r\n\r\n",
      "POST / HTTP/1.0\r\nHost: a.test\r\nContent-Length: 5\r\n\r\nhello",
      (vary) =>
        joined(
          "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
          chunked(vary("hello")),
          vary("2;a=b\r\nhi\r\n0\r\nSum: 1\r\n\r\n"),
        ),
    ],
  },
  "an HTTP/1 response": {
    ...httpMessage(http1.parseResponseHead, http1.formatResponseHead, http1.responseFraming),
    samples: [
      "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi",
      "HTTP/1.0 404\r\nServer: test\r\n\r\nuntil the end",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
    ],
  },
  "a request's path": { samples: ["/a/b%20c/d.json", "/a/../b/./c", "/a;v=1/%2Fb//c"], text: pathReadings },
  "a host name": {
    samples: ["API.example.test.", "bücher.test", "10.0.0.1"],
    text: canonicalHost,
    write: (host) => host,
  },
  "an address": {
    samples: ["10.1.2.3", "::ffff:127.0.0.1", "fe80::1", "64:ff9b::a00:1"],
    text: (text) => classifyAddress(text),
    refuses: (kind) => kind === "reserved",
  },
};
